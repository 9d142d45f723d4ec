// The controls that lead from drawing a certificate's sample to its result.

import { $, setText, updateElement, watchClicks } from "../dom.js";
import { formatCount, formatInteger, formatPercent } from "../format.js";
import { renderWarnings } from "../messages.js";
import { showError } from "../tasks.js";

const CERTIFICATE_WARNINGS = ["nothing_accepted", "unseen_class"];

const formatOption = (fraction) => `${Number((100 * fraction).toFixed(4))}%`;

export function watchCertificatePanel(view, signal) {
  const { certificate, store } = view;

  async function drawSample(options) {
    const size = Math.min(options.sample_size, view.unlabeledCount);
    try {
      await certificate.drawSample({ ...options, sample_size: size }, signal);
    } catch (error) {
      return signal.aborted || showError(error.message);
    }
    view.changeMode();
  }

  function submitForm(event) {
    event.preventDefault();
    drawSample({
      precision: $("precision").valueAsNumber / 100,
      confidence_level: $("confidence-level").valueAsNumber / 100,
      sample_size: $("sample-size").valueAsNumber,
    });
  }

  function closeCertificate(labels) {
    certificate.discard();
    view.editor.setLabels(labels);
    view.changeMode();
  }

  $("certificate-form").addEventListener("submit", submitForm, { signal });
  const clickHandlers = {
    redraw: () => drawSample(certificate.options),
    certify: () => {
      certificate.submit();
      view.changeMode();
    },
    "keep-answers": () =>
      closeCertificate([...certificate.answers].filter(([row]) => !store.labels.has(row))),
    "discard-answers": () => {
      const { size } = certificate.answers;
      if (!size || confirm(`Discard the sample and your ${formatCount(size, "answer")}?`)) {
        closeCertificate([]);
      }
    },
  };
  watchClicks(clickHandlers, signal);
}

/** Opens the panel, and focuses the control for the next step. */
export function focusCertificatePanel() {
  $("certificate").open = true;
  const controls = ["sample-size", "certify", "redraw", "download"].map($);
  controls.find((control) => !control.disabled && control.checkVisibility())?.focus();
}

export function renderCertificatePanel({ certificate, store, unlabeledCount }) {
  const { options, sample, answers, result, isStale, isVerifying } = certificate;
  updateElement($("certificate-form"), { hidden: options !== null });
  updateElement($("draw"), { disabled: !store.labels.size || !unlabeledCount });
  updateElement($("certificate-state"), { hidden: options === null });
  if (options === null) return;
  const doneCount = sample.length - certificate.remainingRows.length;
  updateElement($("certificate"), { open: true });
  updateElement($("sample-progress"), {
    max: sample.length,
    value: doneCount,
    hidden: !isVerifying,
  });
  updateElement($("certify"), {
    hidden: !isVerifying || isStale,
    disabled: doneCount < sample.length,
  });
  updateElement($("redraw"), { hidden: !isStale });
  updateElement($("keep-answers"), { disabled: !answers.size });
  let text = `${formatInteger(doneCount)} of ${formatCount(sample.length, "row")} verified.`;
  if (isStale) {
    text += " The labels, rows or settings have changed since, so this sample certifies nothing.";
    text += " Restore them, or draw a new sample. Your answers are kept.";
  } else if (result) {
    text = describeResult(result, options, unlabeledCount);
  }
  setText($("certificate-summary"), text);
  const warnings = result?.diagnostics.warnings ?? [];
  renderWarnings(
    $("certificate-warnings"),
    warnings.filter(({ code }) => CERTIFICATE_WARNINGS.includes(code)),
    store.toRowNumber,
  );
}

function describeResult({ accepted, accuracy }, options, unlabeledCount) {
  // Rounded outward, so that the displayed interval contains the exact one.
  const interval = `${Math.floor(100 * accuracy.lower)}% to ${Math.ceil(100 * accuracy.upper)}%`;
  const total = formatCount(unlabeledCount, "unlabeled row");
  const promise =
    ` With ${formatOption(options.confidence_level)} confidence,` +
    ` at least ${formatOption(options.precision)} of them are right.`;
  return (
    `${formatInteger(accepted.length)} of ${total} are accepted.${accepted.length ? promise : ""}` +
    ` Accuracy over all: ${formatPercent(accuracy.estimate)} (${interval}).`
  );
}
