# Go cross-compiles, so neither architecture needs an emulator:
#   docker buildx build --platform linux/amd64,linux/arm64 --tag busd .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags='-s -w' -o out/bin/ ./cmd/busd ./cmd/busctl
RUN mkdir -p out/volumes/data out/volumes/secrets out/volumes/monitor

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/out/bin/ /usr/local/bin/
# A new volume takes the owner of the directory that it is mounted on.
COPY --from=build --chown=65534:65534 /src/out/volumes/ /
# Prometheus's image has the same user, and so can read the key that is made for it.
USER 65534:65534
ENV PATH=/usr/local/bin BUSD_DATA=/data BUSD_LISTEN=0.0.0.0:7420 BUSD_HTTP=0.0.0.0:7421
VOLUME /data
EXPOSE 7420 7421
HEALTHCHECK --interval=5s --timeout=5s --start-period=2m CMD ["busd", "probe"]
ENTRYPOINT ["busd"]
