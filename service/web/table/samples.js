// The tables that the service can generate.

import { $, createElement } from "../dom.js";
import { postRequest } from "../wire/client.js";

const SAMPLES = {
  moons: ["Two moons", "1,500 points and four labels. Move s and ε here."],
  seeds: ["Seeds", "4,000 rows of eight measurements, with a wrong label."],
  spirals: ["Spirals", "70,000 points and twenty labels."],
  readings: ["Temperatures", "A regression through noisy readings with a gap."],
};

/** `openFile(name, load)` receives a file's name and a function that loads its content. */
export function renderSamples(openFile) {
  const openSample = (name) => {
    const load = async (signal) => (await postRequest("tables/sample", { name }, signal)).text;
    openFile(`${name}.csv`, load);
  };
  for (const [name, [title, description]] of Object.entries(SAMPLES)) {
    const parts = [createElement("strong", {}, title), createElement("span", {}, description)];
    const button = createElement("button", { onclick: () => openSample(name) }, ...parts);
    $("samples").append(createElement("li", {}, button));
    $("sample").append(createElement("option", { value: name }, title));
  }
  $("sample").onchange = () => {
    openSample($("sample").value);
    $("sample").value = "";
  };
}
