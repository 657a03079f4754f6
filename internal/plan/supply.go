package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Situation is a request, and what the host has for it.
type Situation struct {
	Spec    *request.Spec
	Request *request.Request
	Arch    elfinfo.Arch
	// Drivers are those of the vendors that the request concerns.
	Drivers []*discover.Driver
	// WarnOnRequirements is the site's choice not to refuse.
	WarnOnRequirements bool
}

// Driver returns a vendor's driver, which is empty if it was not looked for.
func (s Situation) Driver(vendor request.Vendor) *discover.Driver {
	for _, d := range s.Drivers {
		if d.Vendor == vendor {
			return d
		}
	}
	return &discover.Driver{Vendor: vendor}
}

// Supply is the host's answer to a request, whatever the image.
type Supply struct {
	Situation
	GPUs  []discover.GPU
	Nodes []discover.File
	// Devices are the nodes that the container may open, less those that need no rule.
	Devices   []Device
	Libraries []discover.File
	Programs  []discover.File
	// Data holds the manifests too.
	Data []discover.File
	// Lacking are the libraries that need a stand-in, on a host with no driver.
	Lacking  []discover.Missing
	Warnings []string
}

// Choose picks the GPUs and files for a request, or says why it cannot be met.
// It returns nil if the spec's nodes, which were all that asked, are no GPUs.
func Choose(situation Situation) (*Supply, error) {
	gpus, err := situation.chooseGPUs()
	if err != nil || len(gpus) == 0 && len(situation.Request.Asks) == 0 {
		return nil, err
	}
	s := &Supply{Situation: situation, GPUs: gpus}
	for _, driver := range s.Drivers {
		if err := s.addFiles(driver); err != nil {
			return nil, err
		}
		for _, gpu := range driver.GPUs {
			// In a job, the others' GPUs are no news.
			if gpu.Unusable != "" && (!gpu.Withheld || len(gpus) == 0) && s.asked(driver.Vendor, request.All, request.Auto) {
				s.Warnings = append(s.Warnings, "starting without "+unusable(gpu).Error())
				break
			}
		}
	}
	s.Nodes = s.NodesFor(gpus)
	s.Devices = s.devices()
	return s, nil
}

func (s Situation) asked(vendor request.Vendor, modes ...request.Mode) bool {
	return slices.ContainsFunc(s.Request.Asks, func(a request.Ask) bool { return a.Concerns(vendor) && slices.Contains(modes, a.Mode) })
}

func (s *Supply) addFiles(driver *discover.Driver) error {
	inUse := hasVendor(s.GPUs, driver.Vendor)
	switch {
	case inUse && len(driver.Missing) > 0:
		return Explain(driver, driver.Missing[0])
	case !inUse && (driver.Vendor != request.NVIDIA || !s.asked(request.NVIDIA, request.None, request.Auto)):
		return nil
	}
	// With no GPU to use, the container takes whatever there is.
	for _, missing := range driver.Missing {
		if missing.SONAME != "" {
			s.Lacking = append(s.Lacking, missing)
		}
	}
	s.Libraries = slices.Grow(s.Libraries, len(driver.Files))
	for _, file := range driver.Files {
		list := &s.Data
		switch file.Kind {
		case discover.Library:
			list = &s.Libraries
		case discover.Program:
			list = &s.Programs
		}
		reachesTheHost := file.Mode&unix.S_IFMT == unix.S_IFSOCK || file.Writable || file.Kind == discover.Data && file.Capabilities.HasAny(request.Extras)
		// Two vendors' lists may name one file.
		twice := len(s.Drivers) > 1 && slices.ContainsFunc(*list, func(f discover.File) bool { return f.Name == file.Name && f.Arch == file.Arch })
		if file.Kind != discover.Device && (inUse || !reachesTheHost) && !twice {
			*list = append(*list, file)
		}
	}
	return nil
}

// Explain says why a required file is missing, and what to do.
func Explain(driver *discover.Driver, missing discover.Missing) error {
	fix := "install the " + string(driver.Vendor) + " driver again"
	switch extra := missing.Capabilities & request.Extras; {
	case strings.Contains(missing.Name, "imex-channels"):
		fix = "make that channel, or do not ask for it"
	case extra != 0 && !extra.HasAny(request.MIGConfig|request.MIGMonitor):
		fix = fmt.Sprintf("start what provides %s, or do not ask for it", extra)
	case missing.Kind == discover.Device && driver.Vendor == request.NVIDIA:
		fix = discover.PrepareFix
	case missing.Kind == discover.Device:
		fix = "load the amdgpu module, and run `udevadm trigger`"
	}
	for _, rejected := range driver.Rejected {
		if name, wanted := path.Base(rejected.HostPath), path.Base(missing.Name); name == wanted || strings.HasPrefix(name, wanted+".") {
			return fmt.Errorf("cannot use %q: %s; %s", rejected.HostPath, rejected.Reason, fix)
		}
	}
	switch {
	case missing.SONAME == "":
		return fmt.Errorf("%s is missing on the host; %s", missing.Name, fix)
	case len(missing.Versions) > 0:
		return fmt.Errorf("the loaded NVIDIA module is %s, but the host's %s is %s; reboot to finish the upgrade, or install the %[1]s libraries",
			driver.Version, missing.Name, strings.Join(missing.Versions, " and "))
	}
	return fmt.Errorf("%s.%s is not on the host; install the driver's libraries, or name their folder in library_folders of /etc/gpu-hook/config.toml",
		missing.Name, driver.Version)
}

func (s *Supply) traits() (traits []cuda.GPU) {
	for _, gpu := range ofVendor(s.GPUs, request.NVIDIA) {
		traits = append(traits, cuda.GPU{Model: gpu.Model, Capability: gpu.Capability})
	}
	return traits
}

// DriverLibraries are those for an outlet that cannot see the image: of the
// host's own architecture, and none that an image may have itself.
func (s *Supply) DriverLibraries() []discover.File {
	return slices.DeleteFunc(slices.Clone(s.Libraries), func(f discover.File) bool { return f.General || f.Arch != s.Arch })
}

// Preloads are the libraries that CUDA programs cannot do without, and those
// that they need in turn.
func (s *Supply) Preloads() (chosen []discover.File) {
	// Discovery lists a library after all that it needs.
	var needed []string
	for _, library := range slices.Backward(s.DriverLibraries()) {
		if library.Preload || slices.Contains(needed, library.SONAME) {
			chosen, needed = append(chosen, library), append(needed, library.Needs...)
		}
	}
	slices.Reverse(chosen)
	return chosen
}
