package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Supply is the host's answer to a request, whatever the image.
type Supply struct {
	Spec      *request.Spec
	Request   *request.Request
	Driver    *discover.Driver
	GPUs      []discover.GPU
	Nodes     []discover.File
	Libraries []discover.File
	Programs  []discover.File
	// Lacking are the libraries that need a stand-in, on a host with no driver.
	Lacking  []discover.Missing
	Warnings []string
}

// Choose picks the GPUs and files for a request, or says why it cannot be met.
func Choose(spec *request.Spec, r *request.Request, driver *discover.Driver) (*Supply, error) {
	gpus, err := chooseGPUs(r, driver)
	if err != nil {
		return nil, err
	}
	s := &Supply{Spec: spec, Request: r, Driver: driver, GPUs: gpus}
	// With no GPU to use, the container takes whatever there is.
	if len(gpus) > 0 && len(driver.Missing) > 0 {
		return nil, Explain(driver, driver.Missing[0])
	}
	for _, missing := range driver.Missing {
		if missing.Kind == discover.Library {
			s.Lacking = append(s.Lacking, missing)
		}
	}
	if r.Mode == request.Auto && len(gpus) == 0 && len(driver.GPUs) > 0 {
		s.Warnings = append(s.Warnings, "starting without a GPU, because of "+unusable(driver.GPUs[0]).Error())
	}
	s.Nodes = s.NodesFor(gpus)
	for _, file := range driver.Files {
		switch file.Kind {
		case discover.Library:
			s.Libraries = append(s.Libraries, file)
		case discover.Program:
			s.Programs = append(s.Programs, file)
		}
	}
	return s, nil
}

// Explain says why a required file is missing, and what to do.
func Explain(driver *discover.Driver, missing discover.Missing) error {
	for _, rejected := range driver.Rejected {
		if name := path.Base(rejected.HostPath); name == path.Base(missing.Name) || strings.HasPrefix(name, missing.Name+".") {
			return fmt.Errorf("cannot use %q: %s; reinstall the NVIDIA driver %s", rejected.HostPath, rejected.Reason, driver.Version)
		}
	}
	switch {
	case missing.Kind == discover.Device:
		return fmt.Errorf("%s is missing on the host; run `nvidia-modprobe -u -c 0` there", missing.Name)
	case len(missing.Versions) > 0:
		return fmt.Errorf("the loaded NVIDIA module is %s, but the host's %s is %s; reboot to finish the upgrade, or install the %[1]s libraries",
			driver.Version, missing.Name, strings.Join(missing.Versions, " and "))
	}
	return errors.New("the NVIDIA module is loaded, but " + missing.Name + "." + driver.Version +
		" is not on the host; install the driver's libraries, or add their folder to /etc/ld.so.conf.d and run ldconfig")
}

// Wanted says what Build needs to know of the image.
func (s *Supply) Wanted() image.Wanted {
	w := image.Wanted{Arch: s.Driver.Arch, Compat: s.Request.Capabilities.HasAny(request.Compute | request.Video)}
	libraries := slices.Clone(s.Libraries)
	for _, missing := range s.Lacking {
		w.StandIns = append(w.StandIns, missing.SONAME)
		libraries = append(libraries, discover.File{SONAME: missing.SONAME, LinkName: missing.Name})
	}
	if !slices.Contains(w.StandIns, libcuda) {
		w.Driver = s.Driver.Version
	}
	for _, library := range libraries {
		w.Libraries = append(w.Libraries, library.LoaderNames()...)
		if library.LinkName != "" {
			for _, folder := range linkerFolders {
				w.Paths = append(w.Paths, path.Join(folder, library.LinkName), path.Join(folder, library.SONAME))
			}
		}
	}
	for _, program := range s.Programs {
		w.Programs = append(w.Programs, program.Name)
		w.Paths = append(w.Paths, path.Join(customaryProgramFolder, program.Name))
	}
	for _, node := range s.Nodes {
		w.Paths = append(w.Paths, node.Name)
	}
	return w
}

func (s *Supply) traits() (traits []cuda.GPU) {
	for _, gpu := range s.GPUs {
		traits = append(traits, cuda.GPU{Model: gpu.Model, Capability: gpu.Capability})
	}
	return traits
}

// Preloads are the libraries that CUDA programs cannot do without, and those
// that they need in turn.
func (s *Supply) Preloads() (chosen []discover.File) {
	// Discovery lists a library after all that it needs.
	var needed []string
	for _, library := range slices.Backward(s.Libraries) {
		if library.Preload && library.Capabilities.HasAny(s.Request.Capabilities) || slices.Contains(needed, library.SONAME) {
			chosen, needed = append(chosen, library), append(needed, library.Needs...)
		}
	}
	slices.Reverse(chosen)
	return chosen
}
