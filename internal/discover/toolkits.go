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
	return slices.DeleteFunc(toolkit.Place{Arch: h.Arch, Glob: h.glob, Getenv: getenv}.Find(), func(t toolkit.Toolkit) bool {
		stubs := h.resolve(t.Stubs)
		defer func() { seen[stubs] = true }()
		return seen[stubs]
	})
}

// stub returns a toolkit's stub for a library, under the library's SONAME.
func (h *Host) stub(soname string) *File {
	for _, t := range h.Toolkits(func(string) string { return "" }) {
		file, err := h.readELF(h.path(t.Stubs), elfinfo.Stem(soname), func(*File, *elfinfo.File) error { return nil })
		if err == nil && file.SONAME == soname && file.Arch == h.Arch {
			file.Kind, file.Name, file.LinkName, file.NeededBy = Library, soname, elfinfo.Stem(soname), "programs linked against it"
			return &file
		}
	}
	return nil
}
