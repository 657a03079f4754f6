package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// CheckHost judges the modules, the GPUs, the nodes and the files. With
// needsDriver unset, a host that has none of them is in order.
func (r *Report) CheckHost(host *discover.Host, drivers []*discover.Driver, needsDriver bool) {
	r.section("Host")
	for _, driver := range drivers {
		r.checkDriver(host, driver)
	}
	switch {
	case len(r.Sections[0].Findings) > 0:
	case needsDriver:
		r.add(Fault, "there is no GPU and no driver").Fix = "install a driver, or check what a node without one does with --devices auto"
	default:
		r.add(Note, "there is no GPU and no driver")
	}
}

func (r *Report) checkDriver(host *discover.Host, driver *discover.Driver) {
	var driverless []string
	if driver.Module == "" && driver.Vendor == request.NVIDIA {
		driverless = host.Cards(driver.Vendor)
	}
	switch {
	case driver.Module != "" && driver.Version != "":
		r.add(OK, "NVIDIA module %s is loaded, for CUDA up to %s", driver.Module, driver.CUDA)
	case driver.Module != "":
		r.add(OK, "the %s driver for %s is there", driver.Module, driver.Vendor)
	case len(driverless) > 0:
		r.add(Fault, "there is an NVIDIA GPU at %s, but no NVIDIA module is loaded", driverless[0]).
			Fix = "install the driver and run `modprobe nvidia`; if that fails, dmesg says why"
	case driver.Present():
		r.add(Note, "there is no NVIDIA GPU, so only the installed driver %s is checked", driver.Version+driver.Platform)
	}
	if driver.Module != "" {
		r.checkGPUs(driver)
	}
	if driver.Present() {
		r.checkFiles(driver)
	}
	hasManager := slices.ContainsFunc(driver.Files, func(f discover.File) bool { return strings.Contains(f.Name, "nvidia-fabricmanager") })
	if driver.Vendor == request.NVIDIA && host.HasNVSwitch() && !hasManager {
		r.add(Note, "the GPUs are joined by NVSwitches, and the fabric manager's socket is not to be seen; while it is down, CUDA fails with error 802").
			Fix = "systemctl status nvidia-fabricmanager"
	}
	if len(driver.GPUs) > 0 && host.SELinuxBlocksDevices() {
		r.addMessage(Fault, "SELinux keeps containers from opening the host's device nodes; setsebool -P container_use_devices on")
	}
}

func (r *Report) checkGPUs(driver *discover.Driver) {
	if len(driver.GPUs) == 0 && driver.Vendor == request.NVIDIA {
		r.add(Fault, "the module has found no GPU").Fix = "look for NVRM lines in dmesg"
	}
	for _, gpu := range driver.GPUs {
		switch {
		case gpu.Unusable == "":
			r.add(OK, "GPU %d: %s, %s", gpu.Index, gpu.Model, gpu.Node.Name)
			for _, slice := range gpu.Slices {
				if slice.Unusable != "" && !slice.Withheld {
					r.addMessage(Fault, fmt.Sprintf("MIG slice %d:%d: %s", gpu.Index, slice.Index, slice.Unusable))
				}
			}
		case gpu.Withheld:
			r.add(Note, "GPU %s is outside this job's device cgroup", gpu.PCI)
		default:
			r.addMessage(Fault, fmt.Sprintf("GPU %s: %s", gpu.PCI, gpu.Unusable))
		}
	}
}

func (r *Report) checkFiles(driver *discover.Driver) {
	before := r.Faults
	for _, missing := range driver.Missing {
		if missing.Kind != discover.Device || driver.Module != "" {
			r.addMessage(Fault, plan.Explain(driver, missing).Error())
		}
	}
	counts, files := map[discover.Kind]int{}, slices.Clone(driver.Files)
	var folders []string
	for _, gpu := range driver.GPUs {
		if gpu.Unusable == "" {
			files = append(files, gpu.Node)
		}
	}
	for _, file := range files {
		counts[file.Kind]++
		r.checkPermissions(file)
		if folder := path.Dir(file.HostPath); file.Kind == discover.Library && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
			if s := new(unix.Statfs_t); unix.Statfs(folder, s) == nil && s.Flags&unix.ST_NOEXEC != 0 {
				r.add(Fault, "%s is mounted noexec, so no library there can be loaded", folder).Fix = "remount it with exec"
			}
		}
	}
	if r.Faults == before && len(folders) > 0 {
		r.add(OK, "%s%s, %s and %s", count(counts[discover.Library], "library", "libraries"), strings.TrimSuffix(" of version "+driver.Version, " of version "),
			count(counts[discover.Program], "program", "programs"), count(counts[discover.Device], "device node", "device nodes")).
			Details = []string{"in " + strings.Join(folders, ", ")}
	}
	for _, rejected := range driver.PassedOver() {
		r.add(Note, "%s is left out: %s", rejected.HostPath, rejected.Reason)
	}
}

// checkPermissions matters because a bind keeps the host's owner and mode.
func (r *Report) checkPermissions(file discover.File) {
	const othersRead = 0o004
	switch {
	case file.Kind == discover.Device && !file.OpenToAll():
		r.add(Note, "%s has mode %04o, so a rootless container needs its group", file.Name, file.Mode&0o777).
			Fix = fmt.Sprintf("join group %d, and give Podman --group-add keep-groups", file.GID)
	case (file.Kind == discover.Library || file.Kind == discover.Program) && file.Mode&othersRead == 0:
		r.add(Fault, "only its owner can read %s, so other users in a container cannot load it", file.HostPath).Fix = "make it readable with chmod o+rX"
	}
}
