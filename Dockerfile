FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
ARG EXTRAS=all
RUN python -m venv /opt/freshline \
    && /opt/freshline/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM python:3.13-slim
# What the drivers of the extras mssql and odbc link to.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgssapi-krb5-2 libltdl7 unixodbc \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 1000 --create-home freshline && install -d -o freshline /project
COPY --from=build /opt/freshline /opt/freshline
ENV PATH=/opt/freshline/bin:$PATH PYTHONUNBUFFERED=1
USER freshline
WORKDIR /project
EXPOSE 8000
ENTRYPOINT ["freshline"]
CMD ["serve", "--host", "0.0.0.0"]
