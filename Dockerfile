FROM python:3.15-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/fraclap UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-default-groups --no-install-project
COPY . .
RUN uv sync --frozen --no-default-groups --no-editable

FROM python:3.15-slim
RUN useradd --system --uid 10001 --create-home fraclap \
    && install -d -o fraclap /data /var/cache/numba
COPY --from=build /opt/fraclap /opt/fraclap
ENV PATH=/opt/fraclap/bin:$PATH FRACLAP_DATA_DIR=/data NUMBA_CACHE_DIR=/var/cache/numba
USER 10001
RUN python -c "from solver import precompile_kernels; precompile_kernels()"
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
CMD ["fraclap", "serve", "--host", "0.0.0.0", "--port", "8000"]
