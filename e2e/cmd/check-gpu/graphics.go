package main

func (c checker) graphics() {
	image := c.LargeImage()
	image.Remove("/etc/OpenCL", "/etc/vulkan", "/etc/glvnd", "/usr/share/vulkan", "/usr/share/glvnd", "/usr/share/egl")
	c.AddLoaders(image)
	for _, readOnly := range []bool{true, false} {
		root := map[bool]string{true: "read-only root, ", false: "writable root, "}[readOnly]
		for _, api := range []string{"vulkan", "egl", "opencl"} {
			container := c.container(image).Ask("all").Annotate("gpu-hook.capabilities", "compute,graphics")
			container.Root.Readonly = readOnly
			c.passes(root+api, "NVIDIA", container.Run("graphics", api))
		}
	}
}
