package main

import (
	"os"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

func (c checker) wrapper() {
	links := c.Tree("wrapper")
	links.Link("gpu-hook-runc", c.Hook)
	wrapped := c.Container(testbed.Host{}, c.kernelImage()).WithoutHook().Setenv("NVIDIA_VISIBLE_DEVICES=0")
	wrapped.Runtime = links.Path("gpu-hook-runc")
	c.passes("the wrapper", kernelRan, wrapped.Run("cuda-kernel"))
}

// containerd runs on its default paths, which are private to the bed.
func (c checker) containerd() {
	image := c.kernelImage()
	for _, folder := range []string{"/etc", "/opt", "/usr/local/bin", "/var/lib"} {
		c.Overlay(folder, folder)
	}
	testbed.Tree{T: c, Root: "/"}.Remove("/etc/containerd", "/etc/cdi", "/var/lib/containerd")
	testbed.Run(c.Hook, "install", "containerd").OK(c)

	run := func(words ...string) []string {
		return append([]string{"PATH=" + c.Unpacked("new-docker").Path("usr/bin") + ":" + os.Getenv("PATH")}, words...)
	}
	c.Daemon(testbed.Command("env", run("containerd")...), func() testbed.Result { return testbed.Run("env", run("ctr", "--connect-timeout", "1s", "version")...) })
	kernel := func(name string, flags ...string) testbed.Result {
		words := append(run("ctr", "run", "--rm", "--cgroup", c.Cgroup+"/"+name, "--rootfs"), flags...)
		return testbed.Run("env", append(words, image.Root, name, "/usr/bin/cuda-kernel")...)
	}
	c.fails("containerd, no request", "libcuda.so.1", kernel("plain"))
	c.passes("containerd, the wrapper", kernelRan, kernel("wrapped", "--runc-binary", "/usr/local/bin/gpu-hook-runc", "--env", "NVIDIA_VISIBLE_DEVICES=all"))
	c.passes("containerd, CDI", kernelRan, kernel("cdi", "--device", "nvidia.com/gpu=0"))
}
