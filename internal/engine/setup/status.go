package setup

import (
	"fmt"
	"path"
	"slices"
	"strings"

	hooks "github.com/gpu-hook/gpu-hook/hooks.d"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/jsontree"
)

// Status is how one engine of a host stands.
type Status struct {
	Engine    string
	Installed bool
	// Faults are messages that end in their fix.
	Faults []string
}

// Inspect looks at each engine that the tree has, or that was set up there.
func Inspect(root string) (all []Status) {
	c := NewChanges(root)
	for _, name := range Engines {
		r, err := c.readRecord(name)
		status := Status{Engine: name, Installed: r.Format != 0}
		if err != nil {
			status.Faults = []string{err.Error()}
		} else if status.Installed {
			for _, fault := range c.faults(name, r) {
				status.Faults = append(status.Faults, fmt.Sprintf("%s; run `gpu-hook install %s` again", fault, name))
			}
		}
		if status.Installed || err != nil || c.findProgram(strings.Replace(name, "docker", "dockerd", 1)) != "" {
			all = append(all, status)
		}
	}
	return all
}

func (c *Changes) faults(name string, r record) (faults []string) {
	hooksFolder := c.podmanHooksFolder
	if name == "crio" {
		hooksFolder = c.crioHooksFolder
	}
	folder, err := hooksFolder()
	for _, file := range r.Files {
		switch {
		case strings.Contains(file, "*"):
		case !c.exists(file):
			faults = append(faults, file+" is missing, or leads nowhere")
		case path.Base(file) == hooks.Prestart && err == nil && path.Dir(file) != folder:
			faults = append(faults, fmt.Sprintf("%s now reads its hooks from %s", name, folder))
		}
	}
	switch name {
	case "crio":
		if file := path.Join(folder, hooks.Precreate); c.exists(file) {
			faults = append(faults, "CRI-O refuses Podman's "+file)
		}
	case "docker":
		text, _ := c.read(dockerConfig)
		wrapper := ""
		if jsontree.Parse(text).At("runtimes").Key(runtimeName).At("path").Get(&wrapper); wrapper == "" {
			faults = append(faults, dockerConfig+" has no runtime "+runtimeName)
		}
	case "containerd":
		if file, withBlock, err := c.readContainerd(); err != nil || len(file.text) == len(withBlock) {
			faults = append(faults, containerdConfig+" has no runtime "+runtimeName)
		}
	}
	return faults
}

// StaleCDI returns the spec files that differ from what the host's GPUs call for.
func StaleCDI(root string, specs engine.CDISpecs) (files []string) {
	c := NewChanges(root)
	for vendor, spec := range specs {
		file := path.Join(cdiFolder, engine.CDIFileName(vendor))
		if text, _ := c.read(file); text != nil && !slices.Equal(engine.CDIDevices(text), engine.CDIDevices(spec)) {
			files = append(files, file)
		}
	}
	return files
}
