// Package loader predicts what a dynamic loader would load, without running it.
// It trusts none of the files, and reads them only through its caller.
package loader

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// Object is an ELF file, read whole.
type Object struct {
	*elfinfo.File
	// Location is the file's path with no links in it.
	Location string
	ID       inode.ID
	Wants    []elfinfo.Version
	Offers   []string
}

// System is the world that a process starts in.
type System struct {
	// ReadObject gives ErrAbsent where the loader would search on.
	ReadObject func(path string) (*Object, error)
	// ReadFile returns nil for a file that cannot be read.
	ReadFile func(path string) []byte
	Getenv   func(name string) string
	Cwd      string
}

// ErrAbsent means that there is no such file.
var ErrAbsent = errors.New("not found")

// Load is one attempt to load a library.
type Load struct {
	Name string
	// By is the object that asked, or nil for the program itself.
	By *Load
	// Path is where the search ended, and Via the setting that led there.
	Path, Via string
	// Object is nil if Err is not.
	Object *Object
	Err    error
}

// Process is a program, and all that it has loaded so far.
type Process struct {
	// Loads has the program first, then its loader, then libraries in their order.
	Loads  []*Load
	system System
	rules  rules
}

// maxLoads stops an image whose libraries need thousands more. PyTorch loads about 100.
const maxLoads = 2048

// Start loads a program, given by a path with no links in it, and all that it needs.
func (s System) Start(program string) *Process {
	p := &Process{system: s}
	main := p.add(p.read(&Load{Name: program}, program, ""))
	if main.Object == nil || main.Object.Interpreter == "" {
		return p
	}
	interpreter := main.Object.Interpreter
	if p.add(p.read(&Load{Name: interpreter, By: main}, interpreter, "the program's interpreter")).Object == nil {
		return p
	}
	p.rules = readRules(s, interpreter, main.Object.Arch)
	preloads := s.Getenv("LD_PRELOAD") + " " + string(s.ReadFile("/etc/ld.so.preload"))
	for name := range strings.FieldsFuncSeq(preloads, func(c rune) bool { return strings.ContainsRune(": \t\n", c) }) {
		// The loader only complains of a preload that fails.
		if load := p.search(name, main); load.Object != nil {
			load.Via = "LD_PRELOAD"
			p.add(load)
		}
	}
	p.loadNeeds(0)
	return p
}

// Dynamic reports whether the program has a working loader.
func (p *Process) Dynamic() bool { return len(p.Loads) > 1 && p.Loads[1].Object != nil }

// Musl reports whether that loader is musl's.
func (p *Process) Musl() bool { return p.rules.musl }

// Open does what dlopen does when the program calls it.
func (p *Process) Open(name string) *Load {
	next := len(p.Loads)
	load := p.need(name, p.Loads[0])
	p.loadNeeds(next)
	return load
}

// Find returns the attempt that a name has had, or nil.
func (p *Process) Find(name string) *Load {
	at := slices.IndexFunc(p.Loads, func(l *Load) bool { return l.Name == name || l.Object != nil && l.Object.SONAME == name })
	if at < 0 {
		return nil
	}
	return p.Loads[at]
}

// loadNeeds goes breadth first, as the loader does.
func (p *Process) loadNeeds(from int) {
	for i := from; i < len(p.Loads); i++ {
		if object := p.Loads[i].Object; object != nil {
			for _, name := range object.Needed {
				if len(p.Loads) < maxLoads {
					p.need(name, p.Loads[i])
				}
			}
		}
	}
}

func (p *Process) need(name string, by *Load) *Load {
	if known := p.Find(name); known != nil {
		return known
	}
	if p.rules.builtIn(name) {
		return p.Loads[1]
	}
	return p.add(p.search(name, by))
}

func (p *Process) add(load *Load) *Load {
	p.Loads = append(p.Loads, load)
	return load
}

func (p *Process) read(load *Load, file, via string) *Load {
	if !path.IsAbs(file) {
		file = path.Join("/", p.system.Cwd) + "/" + file
	}
	load.Path, load.Via = file, via
	load.Object, load.Err = p.system.ReadObject(file)
	return load
}

// search stops at the first file that exists, even a broken one, unless it is
// of another architecture.
func (p *Process) search(name string, by *Load) *Load {
	for _, candidate := range p.Candidates(name, by) {
		load := p.read(&Load{Name: name, By: by}, candidate.Path, candidate.Via)
		if !errors.Is(load.Err, ErrAbsent) && (load.Object == nil || load.Object.Arch == p.Loads[0].Object.Arch) {
			return load
		}
	}
	return &Load{Name: name, By: by, Err: ErrAbsent}
}

// Shortfall is a symbol version that a loaded library does not have.
type Shortfall struct {
	Load, From *Load
	Version    string
}

// Shortfalls lists the versions for which glibc's loader would give up.
func (p *Process) Shortfalls() (all []Shortfall) {
	for _, load := range p.Loads {
		if load.Object == nil || p.rules.musl {
			continue
		}
		for _, wanted := range load.Object.Wants {
			// A library with no versions at all only earns a warning.
			if from := p.Find(wanted.Library); from != nil && from.Object != nil && len(from.Object.Offers) > 0 && !slices.Contains(from.Object.Offers, wanted.Name) {
				all = append(all, Shortfall{Load: load, From: from, Version: wanted.Name})
			}
		}
	}
	return all
}
