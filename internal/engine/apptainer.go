package engine

import (
	"path"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// ApptainerFolder is where Apptainer puts the files of APPTAINER_CONTAINLIBS.
const ApptainerFolder = "/.singularity.d/libs"

// ApptainerSettings returns the items of APPTAINER_CONTAINLIBS and APPTAINER_BIND.
// startup is a script for the container to source, and self is this program.
func ApptainerSettings(supply *plan.Supply, self, startup string, keep Keeper) (files, binds []string, err error) {
	for _, library := range supply.DriverLibraries() {
		for _, name := range library.LoaderNames() {
			files = append(files, library.HostPath+":"+name)
		}
	}
	for _, program := range supply.Programs {
		if !program.General {
			files = append(files, program.HostPath+":"+program.Name)
		}
	}
	for _, file := range supply.Data {
		if file.Kind == discover.Manifest {
			if !slices.ContainsFunc(supply.DriverLibraries(), func(f discover.File) bool { return file.For == "" || f.SONAME == file.For }) {
				continue
			}
			if file.HostPath, err = keep(path.Base(file.Name), file.Content); err != nil {
				return nil, nil, err
			}
		}
		binds = append(binds, file.HostPath+":"+file.Name)
	}
	// --contain leaves out the host's /dev.
	for _, node := range supply.Nodes {
		binds = append(binds, node.HostPath+":"+node.Name)
	}
	// The script's name sorts after Apptainer's own.
	return append(files, self+":gpu-hook"), append(binds, startup+":/.singularity.d/env/99-zz-gpu-hook.sh", self+":/sbin/ldconfig"), nil
}

// Summary is what the choice of a libcuda needs to know of the host.
type Summary struct {
	Version, Platform string
	Arch              elfinfo.Arch
	GPUs              []discover.GPU
	SONAMEs           []string
}

// SummaryOf leaves out what differs between like nodes, so that they share one script.
func SummaryOf(supply *plan.Supply) Summary {
	s := Summary{Version: supply.Driver(request.NVIDIA).Version, Platform: supply.Driver(request.NVIDIA).Platform, Arch: supply.Arch}
	for _, gpu := range supply.GPUs {
		s.GPUs = append(s.GPUs, discover.GPU{Vendor: gpu.Vendor, Model: gpu.Model, Capability: gpu.Capability})
	}
	for _, library := range supply.DriverLibraries() {
		s.SONAMEs = append(s.SONAMEs, library.SONAME)
	}
	return s
}

// LibraryFolders runs in the container, and returns the folders that have to
// lead LD_LIBRARY_PATH for the hook's choices to hold.
func (s Summary) LibraryFolders(environment []string) ([]string, error) {
	spec := new(request.Spec)
	spec.Root.Path, spec.Root.Readonly, spec.Process.Env = "/", true, environment
	driver := &discover.Driver{Vendor: request.NVIDIA, Version: s.Version, Platform: s.Platform}
	supply := &plan.Supply{GPUs: s.GPUs, Situation: plan.Situation{Spec: spec, Request: new(request.Request), Arch: s.Arch, Drivers: []*discover.Driver{driver}}}
	for _, soname := range s.SONAMEs {
		supply.Libraries = append(supply.Libraries, discover.File{SONAME: soname, Arch: s.Arch, HostPath: path.Join(ApptainerFolder, soname)})
	}
	root, err := image.Open(spec)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	facts, err := root.Survey(supply.Wanted())
	if err != nil {
		return nil, err
	}
	if chosen := plan.ChooseLibraries(supply, facts).Library("libcuda.so.1"); chosen != nil && chosen.InImage {
		return []string{path.Dir(chosen.Path), ApptainerFolder}, nil
	}
	return []string{ApptainerFolder}, nil
}
