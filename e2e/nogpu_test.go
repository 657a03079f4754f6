package e2e

import (
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
)

func TestOneImageRunsOnNodesWithAndWithoutAGPU(t *testing.T) {
	type node struct {
		prepare func(*scene)
		want    string
	}
	noDriver := func(s *scene) { s.host = s.EmptyHost() }
	each(t, map[string]node{
		"a GPU node":          {func(s *scene) { s.AddToolkit(s.image) }, "CUDA sees 3 GPUs"},
		"an installed driver": {func(s *scene) { s.host.Remove("/proc", "/sys", "/dev") }, "cuInit failed with error 100"},
		"the image's stubs":   {func(s *scene) { noDriver(s); s.AddToolkit(s.image) }, "cuInit failed with error 34"},
		"the host's stubs":    {func(s *scene) { noDriver(s); s.AddToolkit(s.host.Tree) }, "cuInit failed with error 34"},
		"conda's stubs": {func(s *scene) {
			noDriver(s)
			testbed.Run("cp", "-a", s.Unpacked("cuda").Path("targets"), s.image.Mkdir("/opt/conda")).OK(s)
		}, "cuInit failed with error 34"},
		"a compat library": {func(s *scene) {
			noDriver(s)
			s.AddToolkit(s.image)
			s.image.AddCompat("/usr/local/cuda-13.2/compat", "595.45.04", "13.2", "580")
		}, "cuInit failed with error 100"},
	}, func(s *scene, n node) {
		n.prepare(s)
		for _, readOnly := range []bool{true, false} {
			c := s.plain().Ask("auto")
			c.Root.Readonly = readOnly
			output := c.Sh("cuda-app; probe load libcuda.so.1 libnvidia-ml.so.1")
			s.contains(output, n.want+"\n")
			s.lacks(output, "absent")
		}
		if !strings.HasPrefix(n.want, "CUDA sees") {
			s.refused(s.gpu(), "no GPU kernel module", "gpu-hook.devices=auto")
		}
	})
}

func TestWithNothingToStandInTheContainerStillStarts(t *testing.T) {
	s := newScene(t)
	s.host = s.EmptyHost()
	c := s.plain().Ask("auto")
	s.want(c.Sh("probe load libcuda.so.1"), "absent")
	s.contains(c.Log(), "neither the host nor the image has a libcuda.so.1")
}

// builder is the machine's root, with a CUDA toolkit, and sources in a volume.
func (s *scene) builder() (sources testbed.Tree) {
	s.image, sources = s.LargeImage(), s.Tree("sources")
	s.AddToolkit(s.image)
	sources.Write("app.c", testbed.Source(s, "cuda-app.c"))
	sources.Write("kernels.c", "int cuInit(unsigned); int start(void) { return cuInit(0); }\n")
	sources.Write("indirect.c", "int start(void); int main(void) { return start(); }\n")
	return sources
}

// runsOnAGPUNode wants a program that names no stub, and that works with the driver.
func (s *scene) runsOnAGPUNode(program string) {
	s.t.Helper()
	parsed, err := elfinfo.Read(strings.NewReader(program))
	testbed.Must(s, err)
	s.want(parsed.RPath+parsed.RunPath, "")
	s.contains(strings.Join(parsed.Needed, " "), "libcuda.so.1")
	s.lacks(program, "stubs")
	image := s.SmallImage()
	image.Write("/usr/bin/built", program)
	s.want(s.Container(s.Host(0), image).Ask("all").Sh("built"), "CUDA sees 1 GPUs")
}

func TestBuilds(t *testing.T) {
	type node struct {
		devices            string
		noDriver, readOnly bool
		debris             bool
	}
	each(t, map[string]node{
		"no driver":                 {devices: "none", noDriver: true},
		"no driver, read-only":      {devices: "none", noDriver: true, readOnly: true},
		"a GPU node":                {devices: "none"},
		"an ordinary GPU container": {devices: "all"},
		"another tool's debris":     {devices: "all", debris: true},
	}, func(s *scene, n node) {
		sources := s.builder()
		if n.noDriver {
			s.host = s.EmptyHost()
		}
		if n.devices == "all" {
			s.image.Remove("/usr/local/cuda", "/usr/local/cuda-13.2")
		}
		if n.debris {
			s.image.Write(testbed.SystemFolder+"/libcuda.so.535.1", "")
			s.image.Link(testbed.SystemFolder+"/libcuda.so", "libcuda.so.535.1")
		}
		c := s.plain().Ask(n.devices).Volume(sources.Root, "/src").Setenv("TMPDIR=/src")
		c.Process.Cwd, c.Root.Readonly = "/src", n.readOnly
		s.contains(c.WithoutHook().Run("gcc", "app.c", "-lcuda").Stderr, "ld returned 1")

		c.Hooks = s.plain().Hooks
		c.Sh(`gcc -o app app.c -lcuda -lnvidia-ml
			gcc -shared -fPIC -o libkernels.so kernels.c -lcuda
			gcc -o indirect indirect.c -L. -lkernels`)
		s.runsOnAGPUNode(sources.Read("app"))
	})
}

func TestCMakeFindsTheDriverLibrary(t *testing.T) {
	s := newScene(t)
	testbed.Find(s, "cmake")
	sources := s.builder()
	s.host = s.EmptyHost()
	toolkit := s.Unpacked("cuda").Path("targets/x86_64-linux")
	testbed.Run("cp", "-a", toolkit+"/include", s.image.Path("/usr/local/cuda-13.2")).OK(s)
	s.image.Copy(toolkit+"/lib/libcudart.so", "/usr/local/cuda-13.2/lib64/libcudart.so")
	s.image.Write("/usr/local/cuda-13.2/version.txt", "CUDA Version 13.2.0\n")
	sources.Write("CMakeLists.txt", `cmake_minimum_required(VERSION 3.17)
project(app C)
find_package(CUDAToolkit REQUIRED)
add_executable(app app.c)
target_link_libraries(app CUDA::cuda_driver CUDA::nvml)
`)
	s.plain().Ask("none").Volume(sources.Root, "/src").Sh("cmake -S /src -B /src/build && cmake --build /src/build")
	s.runsOnAGPUNode(sources.Read("build/app"))
}

func TestEnvBuildFindsTheToolkit(t *testing.T) {
	type layout struct{ stubs, variable, home string }
	each(t, map[string]layout{
		"lib64":       {"/usr/local/cuda-12.4/lib64/stubs", "", "/usr/local/cuda-12.4"},
		"targets":     {"/opt/cuda/targets/x86_64-linux/lib/stubs", "", "/opt/cuda/targets/x86_64-linux"},
		"Debian":      {testbed.SystemFolder + "/stubs", "", "/usr"},
		"conda":       {"/home/it's $(me)/env/lib/stubs", "CONDA_PREFIX=/home/it's $(me)/env", "/home/it's $(me)/env"},
		"the HPC SDK": {"/opt/nvidia/hpc_sdk/Linux_x86_64/24.11/cuda/12.6/lib64/stubs", "", "/opt/nvidia/hpc_sdk/Linux_x86_64/24.11/cuda/12.6"},
		"nvcc":        {"/apps/cuda/lib64/stubs", "PATH=/apps/cuda/bin:/usr/bin:/bin", "/apps/cuda"},
	}, func(s *scene, l layout) {
		s.oneLine(s.cli("env", "build").Stderr, "no CUDA toolkit")
		s.host.Write(l.stubs+"/libcuda.so", "")
		s.host.Write(l.stubs+"/../libcudart.so", "")
		s.host.Write("/apps/cuda/bin/nvcc", "")
		for _, older := range []string{"/usr/local/cuda-9.2", "/opt/nvidia/hpc_sdk/Linux_x86_64/24.9/cuda/12.6"} {
			if strings.HasPrefix(l.stubs, older[:12]) {
				s.host.Write(older+"/lib64/stubs/libcuda.so", "")
			}
		}
		command := testbed.Command("sh", "-ec", `out=$("$0" --host-root "$1" env build); echo "$out"; eval "$out"; echo "$OMPI_CUDA_FLAGS"`, s.Hook, s.host.Root)
		command.Env = []string{l.variable}
		s.contains(testbed.Finish(command).OK(s), "\n--with-cuda="+l.home+" --with-cuda-libdir="+l.stubs,
			"Driver library:  "+testbed.SystemFolder+"/libcuda.so."+version, "Stub:            "+l.stubs+"/libcuda.so", "/libcudart.so\n")
	})
}

func TestEnvBuildLetsAHostWithNoDriverLink(t *testing.T) {
	s := newScene(t)
	sources := s.builder()
	command := testbed.Command("sh", "-ec", `eval "$("$0" env build)"
		cc -o app app.c -lcuda -lnvidia-ml
		cc -shared -fPIC -o libkernels.so kernels.c -lcuda
		cc -o indirect indirect.c -L. -lkernels -lcuda`, s.Hook)
	command.Dir, command.Env = sources.Root, append(command.Environ(), "CUDA_HOME="+s.Unpacked("cuda").Root)
	testbed.Finish(command).OK(s)
	s.runsOnAGPUNode(sources.Read("app"))
}
