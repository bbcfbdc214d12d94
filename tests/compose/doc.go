// Package compose tests the Dockerfile and docker-compose.yml without a container engine.
// It reads both with Docker's own parsers, and stands in for the engine with Linux namespaces.
// It is a module of its own, so that busd does not depend on those parsers.
package compose
