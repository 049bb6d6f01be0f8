# BASE_IMAGE needs Python 3.11 to 3.13, with venv.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
# --no-index installs only from deploy/wheels.
ARG PIP_OPTIONS=""
ARG EXTRA_PACKAGES=""
WORKDIR /src
COPY deploy/wheels wheels
COPY pyproject.toml constraints.txt ./
# On amd64 and without a GPU, tensorflow-cpu stands in for tensorflow, which is 600 MB larger.
# tensorflow-serving-api asks for the larger by name, so it comes without its dependencies.
# libclang and the headers serve only to build TensorFlow's own operations.
RUN python3 -m venv /opt/iqduel \
 && python3 -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *p['optional-dependencies']['server'], sep='\n')" > requirements.txt \
 && if [ -z "${EXTRA_PACKAGES}" ] && [ "$(uname -m)" = x86_64 ]; then \
      sed -i 's/^tensorflow==/tensorflow-cpu==/' requirements.txt constraints.txt; fi \
 && install="/opt/iqduel/bin/pip install --no-cache-dir --find-links wheels -c constraints.txt" \
 && sed -i '/^tensorflow-serving-api/d' requirements.txt \
 && $install ${PIP_OPTIONS} --requirement requirements.txt ${EXTRA_PACKAGES} \
 && $install ${PIP_OPTIONS} --no-deps tensorflow-serving-api \
 && /opt/iqduel/bin/pip uninstall --yes libclang \
 && rm -r /opt/iqduel/lib/python*/site-packages/tensorflow/include
COPY README.md LICENSE ./
COPY clients clients
COPY services services
RUN /opt/iqduel/bin/pip install --no-cache-dir --find-links wheels ${PIP_OPTIONS} --no-deps .
# TensorFlow 2.21 leaves this folder of its own CUDA wheels off its library path.
RUN ln -s "$(echo /opt/iqduel/lib/python*/site-packages)/nvidia/cusolver/lib" /opt/iqduel/cusolver

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --no-create-home iqduel && install --directory --owner iqduel /models
COPY --from=build /opt/iqduel /opt/iqduel
ENV PATH=/opt/iqduel/bin:$PATH IQDUEL_STORE=/models HOME=/tmp LD_LIBRARY_PATH=/opt/iqduel/cusolver
USER 10001
ENTRYPOINT ["iqduel"]
