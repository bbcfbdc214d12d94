// Package azure tests busd with Azure's own SDKs. It is a module of its own, so that busd does not depend on them.
package azure
