package main

import (
	"os"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// The real compat packages that scripts/deps fetches.
const compatVersion, olderCompatVersion = "595.45.04", "575.57.08"

const kernelRan = "the kernel ran, with CUDA "

// kernelImage is a small image with cuda-kernel. That is built as on a node with
// no driver: with `none`, against NVIDIA's stub.
func (c checker) kernelImage() testbed.Tree {
	builder := c.LargeImage()
	existing, _ := os.ReadDir(builder.Path("/usr/local"))
	for _, entry := range existing {
		builder.Remove("/usr/local/" + entry.Name())
	}
	c.AddToolkit(builder)
	builder.Write("/kernel.c", testbed.Source(c, "cuda-kernel.c"))
	c.Container(c.EmptyHost(), builder).Ask("none").Sh("cc -o /cuda-kernel /kernel.c -lcuda")
	image := c.SmallImage()
	image.Copy(builder.Path("/cuda-kernel"), "/usr/bin/cuda-kernel")
	return image
}

func (c checker) libcuda() {
	image := c.kernelImage()
	withHosts := kernelRan + cuda.SupportedBy(testbed.RealDriver).Least
	gpu := func() *testbed.Container { return c.Container(testbed.Host{}, image).Ask("all") }
	c.passes("linked with none against the stub", withHosts, gpu().Run("cuda-kernel"))

	c.AddToolkit(image)
	image.Link(testbed.Stubs+"/libcuda.so.1", "libcuda.so")
	stubFirst := "LD_LIBRARY_PATH=" + testbed.Stubs
	c.fails("the stub first, no hook", "error 34", gpu().WithoutHook().Setenv(stubFirst).Run("cuda-kernel"))
	c.passes("the stub first", withHosts, gpu().Setenv(stubFirst).Run("cuda-kernel"))

	const compat = "/usr/local/cuda/compat"
	if version.Compare(testbed.RealDriver, olderCompatVersion) > 0 {
		older := gpu().Volume(c.Unpacked("older-compat").Path("cuda-compat"), compat, "ro").Setenv("LD_LIBRARY_PATH=" + compat)
		c.passes("compat "+olderCompatVersion+" first", withHosts, older.Run("cuda-kernel"))
	}

	if version.Compare(testbed.RealDriver, compatVersion) < 0 {
		newer := func() *testbed.Container {
			return gpu().Volume(c.RealCompat(), compat, "ro").Setenv("NVIDIA_REQUIRE_CUDA=cuda>=13.2")
		}
		c.passes("compat "+compatVersion, kernelRan+"13.2", newer().Run("cuda-kernel"))
		c.passes("compat "+compatVersion+", the stub first", kernelRan+"13.2", newer().Setenv(stubFirst).Run("cuda-kernel"))
		c.passes("compat "+compatVersion+", NVML", "GPU 0: ", newer().Run("nvidia-smi", "-L"))
	}

	// A loader with no cache and no search path stands for a stack's own.
	links, interpreter := c.Tree("links"), testbed.Interpreter(c)
	testbed.Run(c.Hook, "link", links.Root).OK(c)
	alone := func(script string) testbed.Result {
		return testbed.Run("env", "-i", "sh", "-c", script, c.Hook, interpreter, image.Path("/usr/bin/cuda-kernel"), links.Root)
	}
	c.passes("a link folder", withHosts, alone(`"$1" --inhibit-cache --library-path "$3" "$2"`))
	// In a container, because the host's default folders may hold the driver too.
	preload := testbed.Run(c.Hook, "env", "preload").OK(c)
	bare := c.Container(testbed.Host{}, image).Ask("all").Volume("/", "/host", "ro")
	c.passes("env preload", withHosts, bare.Run("sh", "-ec", preload+`
		IFS=:; for file in $LD_PRELOAD; do list=${list:+$list:}/host$file; done
		LD_PRELOAD=$list `+interpreter+` --inhibit-cache /usr/bin/cuda-kernel`))
}
