// Package description translates between an entity's settings and the properties
// by which Azure describes it, in its admin API and in its emulator's Config.json.
// It serves busd and busctl, and is not public API.
package description
