// Package toolkit knows where CUDA toolkits keep their parts, on a host or in an
// image. It only matches paths: its callers do the reading, and the checking.
package toolkit

import (
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/glob"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// Toolkit is one installation.
type Toolkit struct {
	// Root is what CUDA_HOME should be.
	Root string
	// Stubs is the folder with the libcuda.so that is for linking only.
	Stubs string
}

// Libraries is the folder with the runtime library.
func (t Toolkit) Libraries() string { return path.Dir(t.Stubs) }

// Home is the folder that has include/ and the libraries side by side. In conda's
// layout that is under targets/, and not the Root.
func (t Toolkit) Home() string {
	if above := path.Dir(t.Libraries()); path.Base(path.Dir(above)) == "targets" {
		return above
	}
	return t.Root
}

// Place is a host or an image.
type Place struct {
	Arch elfinfo.Arch
	// Glob returns the paths that exist and match a pattern.
	Glob   func(pattern string) []string
	Getenv func(name string) string
}

// variables name a toolkit that the user has chosen.
var variables = []string{"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "EBROOTCUDA", "CONDA_PREFIX"}

var usualRoots = []string{
	"/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/[0-9]*", "/opt/conda", "/usr",
}

// Find returns the toolkits that have a stubs folder: those that the environment
// names, then the usual places, newest first.
func (p Place) Find() []Toolkit {
	// The folder under targets/ for this architecture; sbsa is NVIDIA's word for an Arm server.
	machine, _, _ := strings.Cut(p.Arch.Triplet(), "-")
	targets := map[elfinfo.Arch]string{elfinfo.AArch64: "[as]*", elfinfo.PPC64LE: "ppc64le"}[p.Arch]
	if targets == "" {
		targets = machine
	}
	var found []Toolkit
	for _, root := range p.roots() {
		for _, layout := range []string{"lib64", "targets/" + targets + "-linux/lib", "lib", "lib/" + p.Arch.Triplet()} {
			for _, stub := range p.Glob(path.Join(glob.Escape(root), layout, "stubs/libcuda.so")) {
				if !slices.ContainsFunc(found, func(t Toolkit) bool { return t.Root == root }) {
					found = append(found, Toolkit{Root: root, Stubs: path.Dir(stub)})
				}
			}
		}
	}
	return found
}

func (p Place) roots() (roots []string) {
	var patterns []string
	for _, name := range variables {
		if root := p.Getenv(name); path.IsAbs(root) {
			patterns = append(patterns, glob.Escape(path.Clean(root)))
		}
	}
	if root := p.Getenv("NVHPC_ROOT"); path.IsAbs(root) {
		patterns = append(patterns, path.Join(glob.Escape(root), "cuda/[0-9]*"))
	}
	for folder := range strings.SplitSeq(p.Getenv("PATH"), ":") {
		if path.IsAbs(folder) && len(p.Glob(path.Join(glob.Escape(folder), "nvcc"))) > 0 {
			// The HPC SDK keeps its nvcc in compilers/bin, beside its toolkits.
			root := glob.Escape(path.Dir(path.Clean(folder)))
			patterns = append(patterns, root, path.Join(root, "../cuda/[0-9]*"))
		}
	}
	for _, pattern := range append(patterns, usualRoots...) {
		matches := p.Glob(pattern)
		slices.SortStableFunc(matches, func(a, b string) int { return version.Compare(numbersIn(b), numbersIn(a)) })
		roots = append(roots, matches...)
	}
	return roots
}

// CompatFolders returns the usual places of a forward compatibility package.
func (p Place) CompatFolders() []string {
	var folders []string
	for _, folder := range p.Glob("/usr/local/cuda*/compat") {
		// NGC's images keep the files one level down.
		folders = append(folders, folder, folder+"/lib.real")
	}
	for _, prefix := range []string{p.Getenv("CONDA_PREFIX"), "/opt/conda"} {
		if path.IsAbs(prefix) {
			folders = append(folders, path.Join(prefix, "cuda-compat"))
		}
	}
	return folders
}

// numbersIn turns .../24.9/cuda/12.6 into 24.9.12.6.
func numbersIn(root string) string {
	return strings.Join(strings.FieldsFunc(root, func(c rune) bool { return c < '0' || c > '9' }), ".")
}
