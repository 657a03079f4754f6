package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Supply is the host's answer to a request, whatever the image.
type Supply struct {
	Request   *request.Request
	Driver    *discover.Driver
	GPUs      []discover.GPU
	Nodes     []discover.File
	Libraries []discover.File
	Programs  []discover.File
}

// Choose picks the GPUs and files for a request, or says why it cannot be met.
func Choose(r *request.Request, driver *discover.Driver) (*Supply, error) {
	gpus, err := chooseGPUs(r, driver)
	if err != nil {
		return nil, err
	}
	s := &Supply{Request: r, Driver: driver, GPUs: gpus}
	// With no GPU to use, the container takes whatever there is.
	if len(gpus) > 0 && len(driver.Missing) > 0 {
		return nil, explainMissing(driver, driver.Missing[0])
	}
	for _, gpu := range gpus {
		s.Nodes = append(s.Nodes, gpu.Node)
	}
	for _, file := range driver.Files {
		switch {
		case file.Kind == discover.Library:
			s.Libraries = append(s.Libraries, file)
		case file.Kind == discover.Program:
			s.Programs = append(s.Programs, file)
		case len(gpus) > 0:
			s.Nodes = append(s.Nodes, file)
		}
	}
	return s, nil
}

func explainMissing(driver *discover.Driver, missing discover.Missing) error {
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

// Devices are the nodes that the container's device filter has yet to allow.
func (s *Supply) Devices() (devices []Device) {
	for _, node := range s.Nodes {
		if !slices.ContainsFunc(s.Request.Granted, func(g request.Grant) bool { return g.Ruled && granted(g, node) }) {
			devices = append(devices, Device{Path: node.Name, Major: node.Major, Minor: node.Minor})
		}
	}
	return devices
}

// Wanted says what Build needs to know of the image.
func (s *Supply) Wanted() image.Wanted {
	var w image.Wanted
	for _, library := range s.Libraries {
		w.Arch = library.Arch
		w.Libraries = append(w.Libraries, loaderNames(library)...)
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

// loaderNames are the names by which programs ask for a library.
func loaderNames(library discover.File) []string {
	names := append([]string{library.SONAME, library.LinkName}, library.Aliases...)
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
