// Command check-gpu proves the hook on a machine with an NVIDIA GPU and PyTorch.
// Arguments name the parts to run; the default is all.
// The image is the machine's own root, without its driver.
package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// torchCheck multiplies whole numbers, so the GPU's result must equal the CPU's.
const torchCheck = `
import torch
a, b = (torch.randint(-8, 9, (512, 512)).double() for _ in range(2))
assert torch.equal((a.cuda() @ b.cuda()).cpu(), a @ b)
print("PyTorch", torch.__version__, "computed the right product on", torch.cuda.get_device_name())
`

type checker struct{ *testbed.Bed }

func main() {
	parts := map[string]func(checker){
		"roots": checker.roots, "libcuda": checker.libcuda, "wrapper": checker.wrapper, "containerd": checker.containerd, "graphics": checker.graphics,
	}
	known, asked := slices.Sorted(maps.Keys(parts)), os.Args[1:]
	if len(asked) == 0 {
		asked = known
	}
	fmt.Println("Driver", cmp.Or(testbed.RealDriver, "not loaded"))
	for _, name := range asked {
		testbed.Main(func(t testbed.T) {
			testbed.Need(t, parts[name] != nil, fmt.Sprint("the names of some of the parts ", known))
			testbed.Need(t, testbed.RealDriver != "", "an NVIDIA GPU with its driver loaded")
			parts[name](checker{testbed.New(t, testbed.NativeView())})
		})
	}
	fmt.Println("All checks passed.")
}

func (c checker) container(image testbed.Tree) *testbed.Container {
	return c.Container(testbed.Host{}, image).Setenv("PATH="+os.Getenv("PATH"), "HOME=/dev/shm", "TMPDIR=/dev/shm")
}

func (c checker) passes(what, want string, result testbed.Result) {
	if got := result.OK(c); !strings.Contains(got, want) {
		c.Fatalf("FAIL %s: want %q, got %q", what, want, got)
	}
	fmt.Printf("ok   %s: %s\n", what, strings.ReplaceAll(result.Stdout, "\n", "; "))
}

func (c checker) fails(what, want string, result testbed.Result) {
	lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
	if last := lines[len(lines)-1]; result.Err == nil || !strings.Contains(last, want) {
		c.Fatalf("FAIL %s: want a failure with %q, got %q", what, want, result.Stdout+result.Stderr)
	}
	fmt.Printf("ok   %s: fails with %q\n", what, want)
}

func (c checker) roots() {
	for _, root := range []string{"writable root", "unwritable root"} {
		image := c.LargeImage()
		if root == "unwritable root" {
			// The file system itself, and not by the spec, so the hook has to notice.
			c.Mount("", image.Root, "", unix.MS_REMOUNT|unix.MS_RDONLY, "")
		}
		c.fails(root+", no hook, nvidia-smi", "not found", c.container(image).WithoutHook().Run("nvidia-smi", "-L"))
		c.fails(root+", no hook, PyTorch", "NVIDIA driver", c.container(image).WithoutHook().Run("python3", "-c", torchCheck))
		c.passes(root+", nvidia-smi", "GPU 0: ", c.container(image).Ask("all").Run("nvidia-smi", "-L"))
		c.passes(root+", PyTorch", "right product", c.container(image).Ask("0").Run("python3", "-c", torchCheck))
	}
}
