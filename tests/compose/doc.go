// Package compose tests the Dockerfile and docker-compose.yml without a container engine.
// It reads both with Docker's own parsers, and stands in for the engine with Linux namespaces.
// It runs the build commands for both architectures, starts the services from their own commands,
// variables, volumes and health checks, and uses them through the published ports alone. It scrapes
// as Prometheus is configured to, and does not run Prometheus.
//
// It is a module of its own, so that busd does not depend on those parsers. As root:
//
//	go -C tests/compose test ./...
package compose
