// Package systemd holds the shipped unit that `gpu-hook install` writes.
package systemd

import (
	_ "embed"
	"strconv"
	"strings"
)

// CDIUnitName is the file name of CDIUnit.
const CDIUnitName = "gpu-hook-cdi.service"

// CDIUnit writes the CDI specs at boot.
//
//go:embed gpu-hook-cdi.service
var CDIUnit string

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
