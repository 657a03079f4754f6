// Package setup changes an engine's configuration to use gpu-hook, and changes
// it back. It trusts the tree that it is given, and keeps whatever it did not make.
package setup

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/engine"
)

// Engines are the names that Install takes.
var Engines = []string{"podman", "crio", "docker", "containerd"}

// Options say what to set up, and where.
type Options struct {
	// Root is "/" for the running machine.
	Root    string
	Program engine.Program
	// Runtime is the one that the wrapper becomes; empty keeps the last install's.
	Runtime        string
	Default, Force bool
	// CDISpecs describes the running machine's GPUs, by vendor.
	CDISpecs func() (engine.CDISpecs, error)
}

// linkFolder is on every daemon's PATH, and no package owns its files.
const linkFolder = "/usr/local/bin"

// installer prepares the changes for one engine.
type installer struct {
	*Changes
	Options
	// earlier is the record of the last install, and record that of this one.
	earlier, record record
}

func newInstaller(name string, o Options) (*installer, error) {
	if !slices.Contains(Engines, name) {
		return nil, fmt.Errorf("unknown engine %q; use %s, or for Apptainer and bubblewrap see `gpu-hook env --help`", name, strings.Join(Engines, ", "))
	}
	if info, err := os.Stat(o.Root); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%q is not a folder; correct --root", o.Root)
	}
	in := &installer{Changes: NewChanges(o.Root), Options: o}
	var err error
	in.earlier, err = in.readRecord(name)
	in.Runtime, in.Force = cmp.Or(o.Runtime, in.earlier.Runtime, "runc"), o.Force || in.earlier.Force
	in.record = record{Format: recordFormat, Runtime: in.Runtime, Force: in.Force, CreatedConfig: in.earlier.CreatedConfig}
	return in, err
}

// Install returns the changes that set an engine up.
func Install(name string, o Options) (*Changes, error) {
	in, err := newInstaller(name, o)
	switch {
	case err != nil:
		return nil, err
	case !slices.Contains(runtimes, in.Runtime):
		return nil, fmt.Errorf("there is no wrapper for %q; use --runtime runc or crun", o.Runtime)
	case o.Default && name != "docker":
		return nil, fmt.Errorf("--default is for docker; with %s, use CDI", name)
	}
	in.locateProgram()
	for _, runtime := range runtimes {
		if !in.ownLink(wrapperPath(runtime), in.Program.Path) {
			return nil, fmt.Errorf("%q is not gpu-hook's, and is in the way; move it", in.name(wrapperPath(runtime)))
		}
	}
	if err := in.installCDI(); err != nil {
		return nil, err
	}
	install := map[string]func() error{"podman": in.installPodman, "crio": in.installCRIO, "docker": in.installDocker, "containerd": in.installContainerd}[name]
	if err := install(); err != nil {
		return nil, err
	}
	if err := in.removeUnused(name); err != nil {
		return nil, err
	}
	in.writeRecord(name)
	return in.Changes, nil
}

// Uninstall returns the changes that undo Install.
func Uninstall(name string, o Options) (*Changes, error) {
	in, err := newInstaller(name, o)
	if err != nil {
		return nil, err
	}
	// The engine's configuration goes first, so that it never names a missing file.
	if undo := map[string]func() error{"docker": in.uninstallDocker, "containerd": in.uninstallContainerd}[name]; undo != nil && in.earlier.Format != 0 {
		if err := undo(); err != nil {
			return nil, err
		}
	}
	if err := in.removeUnused(name); err != nil {
		return nil, err
	}
	in.forwardWrappers()
	in.remove(recordPath(name))
	return in.Changes, nil
}

// forwardWrappers turns a wrapper that is about to go into a link to its runtime,
// if a daemon runs. The daemon calls that path until it restarts, and a container
// that it started there until it ends.
func (in *installer) forwardWrappers() {
	if in.Root != "/" || !in.exists("/run/docker.sock") && !in.exists("/run/containerd/containerd.sock") {
		return
	}
	for _, runtime := range runtimes {
		at := slices.IndexFunc(in.List, func(c Change) bool { return c.Path == in.name(wrapperPath(runtime)) })
		if program := in.findProgram(runtime); at >= 0 && program != "" {
			in.List[at].Link = program
			in.note("%s now leads to %s, for the containers that still use it. Remove it after the next boot.", wrapperPath(runtime), runtime)
		}
	}
}

var runtimes = []string{"runc", "crun"}

func wrapperPath(runtime string) string { return path.Join(linkFolder, engine.WrapperPrefix+runtime) }

// locateProgram finds the path that gpu-hook will have once a node image has booted.
func (in *installer) locateProgram() {
	if in.Root == "/" {
		return
	}
	inside, isInside := strings.CutPrefix(in.Program.Path, in.resolve("/"))
	switch in.Program.Path = "/usr/bin/gpu-hook"; {
	case isInside && path.IsAbs(inside):
		in.Program.Path = inside
	case in.exists(in.Program.Path):
	case in.exists(linkFolder + "/gpu-hook"):
		in.Program.Path = linkFolder + "/gpu-hook"
	default:
		in.note("The image has no %s yet. Install it there before the node boots.", in.Program.Path)
	}
}

func (in *installer) own(file string) { in.record.Files = append(in.record.Files, file) }

// ownFile is for a name that only gpu-hook uses.
func (in *installer) ownFile(file string, content []byte) {
	in.own(file)
	in.write(file, content)
}

func (in *installer) isOwnLink(file string) bool {
	target := in.readlink(file)
	return target == in.Program.Path || strings.HasPrefix(path.Base(target), "gpu-hook") || file == wrapperPath(path.Base(target))
}

// ownLink reports false if something else has the name.
func (in *installer) ownLink(file, target string) bool {
	if _, err := os.Lstat(in.name(file)); err == nil && !in.isOwnLink(file) {
		return false
	}
	in.own(file)
	in.link(file, target)
	return true
}

// removeUnused takes away the earlier files that neither this install nor another engine's has.
func (in *installer) removeUnused(name string) error {
	used := slices.Clone(in.record.Files)
	for _, other := range Engines {
		r, err := in.readRecord(other)
		if err != nil {
			return err
		}
		if other != name {
			used = append(used, r.Files...)
		}
	}
	for _, pattern := range slices.Backward(in.earlier.Files) {
		if slices.Contains(used, pattern) {
			continue
		}
		for _, file := range append(in.glob(pattern), pattern) {
			// Another tool may have taken one of the links over since.
			if path.Dir(file) != linkFolder || in.isOwnLink(file) {
				in.remove(file)
			}
		}
	}
	return nil
}

// restart says so only when the running daemon has something new to read.
func (in *installer) restart(daemon string) {
	if in.Root == "/" && len(in.List) > 0 {
		in.note("Restart it for this to take effect: systemctl daemon-reload && systemctl restart %s", daemon)
	}
}
