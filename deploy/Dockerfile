# One image for web, worker and beat. Build it from the top of the repository:
#   docker build -f deploy/Dockerfile -t countersign .
FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY requirements.txt ./
RUN pip install -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY approvals approvals
COPY examples/payables examples/payables
COPY portal portal
COPY pytest_countersign pytest_countersign
COPY templates templates
COPY workflows workflows
RUN pip install --no-deps .

RUN useradd --create-home --uid 1000 countersign
USER 1000
ENV COUNTERSIGN_DATA_DIR=/home/countersign/data
# Modules in this folder can be named in COUNTERSIGN_WORKFLOWS.
WORKDIR /flows
EXPOSE 8000
CMD ["countersign", "web", "--host", "0.0.0.0", "--port", "8000"]
