package main

import (
	"cmp"
	"errors"
	"os"
	"path"

	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/request"
)

func envBuild(c *cli.Context, s *script) error {
	host, supply, err := optionsOf(c).supplyForFlags("none", "compute")
	if err != nil {
		return err
	}
	toolkits := host.Toolkits(os.Getenv)
	if len(toolkits) == 0 {
		return errors.New("no CUDA toolkit with a stubs/libcuda.so was found; install one (with conda: cuda-driver-dev), or set CUDA_HOME")
	}
	t := toolkits[0]
	driver, runtime := "none on this node, and a build needs none", "not in this toolkit"
	for _, library := range supply.DriverLibraries() {
		if library.SONAME == "libcuda.so.1" {
			driver = host.Inside(library.HostPath) + ", for CUDA up to " + supply.Driver(request.NVIDIA).CUDA.String()
		}
	}
	if file := path.Join(t.Libraries(), "libcudart.so"); host.Exists(file) {
		runtime = file
	}
	s.comment("Driver library:  %s", driver)
	s.comment("    libcuda.so.1 comes with the node, and is the one that programs run with.")
	s.comment("Stub:            %s", path.Join(t.Stubs, "libcuda.so"))
	s.comment("    Only for linking: keep its folder out of LD_LIBRARY_PATH and -rpath.")
	s.comment("Runtime library: %s", runtime)
	s.comment("    libcudart comes with the toolkit, and ships with your program.")
	for _, other := range toolkits[1:] {
		s.comment("Also installed:  %s; set CUDA_HOME to choose it.", other.Root)
	}
	s.export("CUDA_HOME", t.Root)
	s.export("CUDAToolkit_ROOT", t.Root)
	s.export("CUDA_STUBS", t.Stubs)
	s.export("OMPI_CUDA_FLAGS", "--with-cuda="+t.Home()+" --with-cuda-libdir="+t.Stubs)
	// The toolkit's real libraries come first, because it has stubs of those too.
	err = s.prepend("LIBRARY_PATH", t.Libraries(), t.Stubs)
	if headers := path.Join(t.Home(), "include"); headers != "/usr/include" {
		err = cmp.Or(err, s.prepend("CPATH", headers))
	}
	return err
}
