package discover

import (
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/toolkit"
)

// Toolkits finds the host's CUDA toolkits; getenv may name some.
func (h *Host) Toolkits(getenv func(string) string) []toolkit.Toolkit {
	seen := map[string]bool{}
	// /usr/local/cuda is a link to one of the others.
	return slices.DeleteFunc(toolkit.Place{Arch: h.arch, Glob: h.Glob, Getenv: getenv}.Find(), func(t toolkit.Toolkit) bool {
		stubs := h.resolve(t.Stubs)
		defer func() { seen[stubs] = true }()
		return seen[stubs]
	})
}

// stub returns a toolkit's stub for a library, under the library's SONAME.
func (h *Host) stub(soname string) *File {
	for _, t := range h.Toolkits(func(string) string { return "" }) {
		file, parsed, err := h.readELF(h.path(t.Stubs), elfinfo.Stem(soname))
		if err == nil && parsed.SONAME == soname {
			file.Kind, file.Name, file.SONAME, file.LinkName, file.NeededBy = Library, soname, soname, elfinfo.Stem(soname), "programs linked against it"
			return &file
		}
	}
	return nil
}
