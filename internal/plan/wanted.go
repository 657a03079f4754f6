package plan

import (
	"path"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Wanted says what Build needs to know of the image.
func (s *Supply) Wanted() image.Wanted {
	w := alwaysWanted(s.Arch)
	for _, missing := range s.Lacking {
		w.StandIns = append(w.StandIns, missing.SONAME)
		wantLibrary(&w, discover.File{SONAME: missing.SONAME, LinkName: missing.Name})
	}
	for _, library := range s.Libraries {
		if library.General {
			w.General = append(append(w.General, library.SONAME), library.Needs...)
		}
		wantLibrary(&w, library)
	}
	// Where the driver has no version, no compat library can be shown to be newer.
	w.Compat = slices.Contains(w.Libraries, libcuda) && s.Driver(request.NVIDIA).Platform == ""
	if !slices.Contains(w.StandIns, libcuda) {
		w.Driver = s.Driver(request.NVIDIA).Version
	}
	for _, program := range s.Programs {
		if program.General {
			// The image's own copy counts wherever it is on the PATH.
			w.General, w.Home = append(w.General, program.Needs...), ""
		}
		w.Programs = append(w.Programs, program.Name)
	}
	for _, file := range s.Data {
		w.Paths = append(w.Paths, placesOf(file)...)
	}
	for _, node := range s.Nodes {
		w.Paths = append(append(w.Paths, node.Name), node.Paths...)
	}
	return w
}

// Likely guesses at Wanted, before the host has been looked at.
func Likely() image.Wanted {
	w := alwaysWanted(elfinfo.Native())
	for _, file := range discover.Typical() {
		switch file.Kind {
		case discover.Program:
			w.Programs = append(w.Programs, file.Name)
		case discover.Library:
			wantLibrary(&w, file)
		default:
			w.Paths = append(w.Paths, file.Name)
		}
	}
	return w
}

func alwaysWanted(arch elfinfo.Arch) image.Wanted {
	return image.Wanted{Arch: arch, Home: usualProgramHome, Paths: []string{path.Join(customaryProgramFolder, scriptedProgram)}}
}

func wantLibrary(w *image.Wanted, library discover.File) {
	for _, name := range library.LoaderNames() {
		if !slices.Contains(w.Libraries, name) {
			w.Libraries = append(w.Libraries, name)
		}
	}
	w.Paths = append(w.Paths, library.Paths...)
	if library.LinkName != "" {
		for _, folder := range linkerFolders {
			w.Paths = append(w.Paths, path.Join(folder, library.LinkName), path.Join(folder, library.SONAME))
		}
	}
}
