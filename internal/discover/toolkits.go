package discover

import (
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/toolkit"
)

// Toolkits finds the host's CUDA toolkits; getenv may name some.
func (h *Host) Toolkits(getenv func(string) string) []toolkit.Toolkit {
	return toolkit.Place{Arch: h.arch, Glob: h.Glob, Getenv: getenv}.Find()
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
