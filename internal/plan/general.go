package plan

import (
	"fmt"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/discover"
)

// generalChoice decides on the host's general libraries, such as libGL or ROCm.
// One goes in only if the image lacks it, and can load it.
type generalChoice struct {
	*builder
	// objections remembers each library's verdict; "" means none.
	objections map[string]string
}

func (b *builder) chooseGeneral() {
	g := generalChoice{b, map[string]string{}}
	for _, file := range b.supply.Libraries {
		if _, has := b.facts.General[file.SONAME]; !file.General || file.NeededBy != "" || has {
			continue
		}
		if objection := g.objection(file); objection != "" {
			b.warn("the host's %s is left out: %s; install it in the image, or use a newer image", file.SONAME, objection)
		} else {
			g.include(file)
		}
	}
	b.programs = slices.Grow(b.programs, len(b.supply.Programs))
	for _, file := range b.supply.Programs {
		if !file.General {
			b.programs = append(b.programs, file)
		} else if !b.imageHasProgram(file.Name) && g.objection(file) == "" {
			b.programs = append(b.programs, file)
			g.includeNeeds(file)
		}
	}
}

func (g generalChoice) offered(soname string) (discover.File, bool) {
	at := slices.IndexFunc(g.supply.Libraries, func(f discover.File) bool { return f.SONAME == soname && f.Arch == g.supply.Arch })
	if at < 0 {
		return discover.File{}, false
	}
	return g.supply.Libraries[at], true
}

func (g generalChoice) objection(file discover.File) string {
	if objection, known := g.objections[file.Name]; known {
		return objection
	}
	g.objections[file.Name] = "" // ends a cycle
	g.objections[file.Name] = g.findObjection(file)
	return g.objections[file.Name]
}

func (g generalChoice) findObjection(file discover.File) string {
	for _, wanted := range file.Wants {
		if offers := g.facts.General[wanted.Library]; len(offers) > 0 && !slices.Contains(offers, wanted.Name) {
			return fmt.Sprintf("%s needs %s, which the image's %s lacks", file.Name, wanted.Name, wanted.Library)
		}
	}
	for _, need := range file.Needs {
		if _, has := g.facts.General[need]; has {
			continue
		}
		dependency, offered := g.offered(need)
		if !offered {
			return fmt.Sprintf("%s needs %s, which the image lacks", file.Name, need)
		}
		if dependency.General && g.objection(dependency) != "" {
			return g.objection(dependency)
		}
	}
	return ""
}

func (g generalChoice) include(file discover.File) {
	if _, has := g.facts.General[file.SONAME]; !has && g.Library(file.SONAME) == nil {
		g.Libraries = append(g.Libraries, Library{SONAME: file.SONAME, Arch: file.Arch, Origin: FromHost, Path: file.HostPath, Reason: "the image lacks it, and can load the host's", file: file})
		g.includeNeeds(file)
	}
}

func (g generalChoice) includeNeeds(file discover.File) {
	for _, need := range file.Needs {
		if dependency, offered := g.offered(need); offered {
			g.include(dependency)
		}
	}
}
