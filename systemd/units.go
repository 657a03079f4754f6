// Package systemd holds the shipped units that `gpu-hook install` writes.
package systemd

import (
	"embed"
	"strconv"
	"strings"
)

// BootUnits are the names of the files in Files.
var BootUnits = []string{"gpu-hook-prepare.service", "gpu-hook-cdi.service"}

// Files holds the units that every engine needs at boot.
//
//go:embed gpu-hook-prepare.service gpu-hook-cdi.service
var Files embed.FS

// Quote makes words safe for an ExecStart line.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strings.ReplaceAll(strconv.Quote(word), "%", "%%")
		if i > 0 { // systemd expands no variable in the program's own path
			quoted[i] = strings.ReplaceAll(quoted[i], "$", "$$")
		}
	}
	return strings.Join(quoted, " ")
}
