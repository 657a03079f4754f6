// Package hooks holds the shipped hook files, for `gpu-hook install` to write.
package hooks

import "embed"

// The files' names.
const (
	Prestart = "gpu-hook.json"
	// Precreate is a stage of Podman's own.
	Precreate = "gpu-hook-precreate.json"
)

// Files has them under those names.
//
//go:embed *.json
var Files embed.FS
