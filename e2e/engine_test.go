//go:build engines

package e2e

import (
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// node is a scene whose host is the machine, as far as any engine can tell.
type node struct {
	*scene
	root testbed.Tree
}

func newNode(t *testing.T) *node {
	t.Helper()
	s := sceneOn(t, "runc", testbed.V1)
	return &node{scene: s, root: s.Node(s.host)}
}

var gpuHook = tool{"/usr/bin/gpu-hook"}

func sees(gpus string) string { return "CUDA sees " + gpus + " GPUs" }

// removeDriver makes it a node with no GPU and no driver.
func (n *node) removeDriver() {
	n.root.Remove("/proc/driver/nvidia", "/sys/module/nvidia")
	for path := range n.host.Snapshot() {
		if strings.Contains(path, ".so") || strings.Contains(path, "/nvidia-") || strings.HasPrefix(path, "/dev/") {
			n.root.Remove(path)
		}
	}
}

// compilerImage is small, and yet can link a C program against NVIDIA's stubs.
func (n *node) compilerImage() testbed.Tree {
	image := n.SmallImage()
	image.AddPrograms("ld")
	image.Write("/app.o", testbed.Compile(n, testbed.Binary{Source: "cuda-app.c", Flags: []string{"-c", "-fPIC"}}))
	n.AddToolkit(image)
	return image
}

// buildContext links with -lcuda in a step that asks for the driver alone.
func (n *node) buildContext(base string) string {
	context := n.Tree("context")
	context.Write("Dockerfile", "FROM "+base+"\nARG NVIDIA_VISIBLE_DEVICES=none\nRUN ld -shared -o /built.so /app.o -lcuda -lnvidia-ml\n")
	return context.Root
}

// checkBuilt wants the linked file in an image, and nothing in the driver's folder.
func (n *node) checkBuilt(run tool) {
	n.t.Helper()
	n.want(run.run("sh", "-c", "ls -A "+folder+" /built.so; probe load libcuda.so.1").OK(n), "/built.so", "", folder+":", "absent")
}
