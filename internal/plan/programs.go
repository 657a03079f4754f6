package plan

import (
	"path"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/image"
)

// Scripts expect this program in this folder, whatever the PATH.
const scriptedProgram, customaryProgramFolder = "nvidia-smi", "/usr/bin"

// No package writes to this folder, so a link there outlasts any install.
const usualProgramHome = "/usr/local/bin"

func (b *builder) placePrograms() {
	for _, program := range b.programs {
		name := path.Join("bin", program.Name)
		target := path.Join(b.folder, name)
		b.bind(program, target, fileFlags)

		home := b.programHome(program.Name, target)
		found := home != "" && b.link(path.Join(home, program.Name), target, "puts it on the PATH")
		for _, folder := range b.facts.ProgramFolders {
			if folder == home {
				break
			}
			rival := path.Join(folder, program.Name)
			if entry := b.facts.Entry(rival); entry.ID == program.ID || entry.Link == target || b.cover(rival, name, "comes first on the PATH") {
				found = true
				break
			}
		}
		if !found {
			b.warn("no folder on the PATH can hold %s; run it as %s", program.Name, target)
		}
		if customary := path.Join(customaryProgramFolder, program.Name); program.Name == scriptedProgram && b.facts.Parent(customary).Access == image.Writable {
			b.link(customary, target, "is where scripts expect it")
		}
	}
}

// programHome picks a folder of the PATH.
func (b *builder) programHome(name, target string) string {
	preferred := []string{usualProgramHome, customaryProgramFolder}
	if b.facts.Folders[customaryProgramFolder].Access == image.ReadOnly {
		// The first is usually empty, and so the cheapest to shadow.
		preferred = []string{"/usr/local/sbin", usualProgramHome}
	}
	for _, mustExist := range []bool{true, false} {
		for _, folder := range slices.Concat(preferred, b.facts.ProgramFolders) {
			if !slices.Contains(b.facts.ProgramFolders, folder) || mustExist && b.facts.Folders[folder].Base != folder {
				continue
			}
			if link := path.Join(folder, name); b.facts.Entry(link).Link == target || b.available(link) {
				return folder
			}
		}
	}
	return ""
}

func (b *builder) imageHasProgram(name string) bool {
	return slices.ContainsFunc(b.facts.ProgramFolders, func(folder string) bool {
		entry := b.facts.Entry(path.Join(folder, name))
		return entry.Kind == image.Regular && !image.InOwnFolder(entry.Link)
	})
}
