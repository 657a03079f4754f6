package doctor

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/loader"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

type programCheck struct {
	*Report
	Start
	view    *view
	process *loader.Process
}

func (c programCheck) run() {
	main := c.process.Loads[0]
	switch {
	case main.Object == nil:
		c.add(Fault, "%s cannot be read: %v", main.Path, main.Err).Fix = "install it again"
		return
	case main.Object.Interpreter == "":
		c.add(Note, "%s is static, so it can load no driver", main.Path)
		return
	case !c.process.Dynamic():
		c.add(Fault, "its loader %s is not in the image", main.Object.Interpreter).Fix = "use an image with the C library that it was built for"
		return
	case c.process.Musl() && (c.Plan == nil || c.Plan.Library("libcuda.so.1") != nil):
		c.add(Fault, "it uses musl, and NVIDIA's driver needs glibc").Fix = "use an image with glibc"
	}

	subject := main.Path
	if c.Library != "" {
		subject = c.Library
		c.process.Open(c.Library)
	}
	linked, before := len(c.process.Loads), c.Faults
	c.checkLoads(c.process.Loads)
	if c.Faults == before {
		c.add(OK, "%s and its %s load", subject, count(linked-2, "library", "libraries"))
	}
	for _, soname := range []string{"libcuda.so.1", "libnvidia-ml.so.1"} {
		c.checkDriverLibrary(soname, slices.Contains(c.process.Loads[:linked], c.process.Find(soname)))
	}
	c.checkOtherDriverLibraries()
	c.checkVersions()
}

func (c programCheck) checkLoads(loads []*loader.Load) {
	for _, load := range loads {
		if load.Err != nil {
			c.explainFailure(Fault, load)
		}
	}
}

func (c programCheck) explainFailure(level Level, load *loader.Load) {
	by := path.Base(load.By.Name)
	if !errors.Is(load.Err, loader.ErrAbsent) {
		c.add(level, "%s leads to %s, which cannot be loaded: %v", load.Via, load.Path, load.Err).Fix = "remove that file from the image"
		return
	}
	finding := c.add(level, "%s, which %s needs, is not found", load.Name, by)
	switch {
	case !isDriverName(load.Name):
		finding.Fix = "install it in the image, or add its folder to LD_LIBRARY_PATH"
	case c.Plan == nil:
		finding.Fix = "request the driver, with gpu-hook.devices=all, auto or none"
	case c.Plan.Library(load.Name) != nil:
		finding.Fix = "this loader does not read the image's cache, so add " + c.Plan.Folder.Destination + " to LD_LIBRARY_PATH"
	case c.Plan.Driver == "":
		finding.Fix = "add a CUDA toolkit's stubs to the image, or install the driver on the host"
	default:
		finding.Fix = "add its capability to gpu-hook.capabilities; `gpu-hook list` shows which"
	}
}

// checkDriverLibrary says which copy loads, and why.
func (c programCheck) checkDriverLibrary(soname string, linked bool) {
	var chosen *plan.Library
	if c.Plan != nil {
		chosen = c.Plan.Library(soname)
	}
	next := len(c.process.Loads)
	load := c.process.Open(soname)
	if load.Err != nil {
		if !linked && chosen != nil {
			c.explainFailure(Fault, load)
		} else if !linked && soname == "libcuda.so.1" && (c.Plan == nil || len(c.Plan.GPUs) == 0) {
			c.add(Note, "dlopen would find no working %s", soname)
		}
		return
	}

	var finding *Finding
	file := strings.TrimPrefix(load.Object.Location, onHost)
	switch {
	case chosen == nil:
		finding = c.add(Note, "%s is the image's own %s", soname, file)
	case load.Object.ID == chosen.ID():
		finding = c.add(OK, "%s is %s", soname, describeCopy(chosen))
		finding.Details = append(finding.Details, "file:  "+file, "why:   "+chosen.Reason)
	default:
		finding = c.add(Fault, "%s is the image's %s, and not %s", soname, file, describeCopy(chosen))
		finding.Fix = "remove that file, or take it out of " + load.Via
	}
	how := "opened with dlopen"
	if linked {
		how = "needed by " + path.Base(load.By.Name)
	}
	finding.Details = append(finding.Details, fmt.Sprintf("found: as %s, through %s (%s)", load.Path, load.Via, how))
	if c.view.covered[path.Clean(load.Path)] {
		finding.Details = append(finding.Details, "       the image has a copy of its own there, which the hook covers")
	}
	c.checkLoads(c.process.Loads[min(next+1, len(c.process.Loads)):])
}

func describeCopy(library *plan.Library) string {
	switch library.Origin {
	case plan.FromHost:
		return strings.TrimSuffix("the host's, version "+library.Version, ", version ")
	case plan.FromCompat:
		return "the image's compat library, version " + library.Version
	}
	return "a stand-in: programs start, and its calls return an error"
}

// checkOtherDriverLibraries finds what the rest of the driver lacks in this
// image, such as libXext for Vulkan. A program may never open those.
func (c programCheck) checkOtherDriverLibraries() {
	if c.Plan == nil {
		return
	}
	next := len(c.process.Loads)
	for _, library := range c.Plan.Libraries {
		// These two need an OpenSSL that few images have, and only for confidential computing.
		if !strings.HasPrefix(library.SONAME, "libnvidia-pkcs11") && library.Arch == c.process.Loads[0].Object.Arch {
			c.process.Open(library.SONAME)
		}
	}
	for _, load := range c.process.Loads[next:] {
		if load.Err != nil && load.By != c.process.Loads[0] {
			c.explainFailure(Note, load)
		}
	}
}

// checkVersions names only the newest version that each file misses.
func (c programCheck) checkVersions() {
	number := func(name string) string { return name[strings.LastIndexByte(name, '_')+1:] }
	byNumber := func(a, b string) int { return version.Compare(number(a), number(b)) }
	all := c.process.Shortfalls()
	slices.SortStableFunc(all, func(a, b loader.Shortfall) int { return byNumber(b.Version, a.Version) })
	reported := map[[2]*loader.Load]bool{}
	for _, s := range all {
		if pair := [2]*loader.Load{s.Load, s.From}; !reported[pair] {
			reported[pair] = true
			family := strings.TrimSuffix(s.Version, number(s.Version))
			offered := slices.DeleteFunc(slices.Clone(s.From.Object.Offers), func(name string) bool { return !strings.HasPrefix(name, family) })
			c.add(Fault, "%s needs %s, but %s has only up to %s", path.Base(s.Load.Name), s.Version, s.From.Path, slices.MaxFunc(append(offered, "none"), byNumber)).
				Fix = "use an image with a newer " + s.From.Name
		}
	}
}
