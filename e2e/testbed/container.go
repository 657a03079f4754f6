package testbed

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"tags.cncf.io/container-device-interface/pkg/cdi"
)

// Container is a bundle, and the runtime that will run it.
type Container struct {
	specs.Spec
	// Runtime is a program's name or path.
	Runtime string
	// Bundle holds config.json and the hook's log.
	Bundle Tree
	ID     string
	bed    *Bed
	// padding is a number of spaces at the end of config.json.
	padding int
}

// Container asks for nothing, and has the hook look at this host. With the zero
// Host, it looks at the bed's own.
func (b *Bed) Container(host Host, image Tree) *Container {
	c := b.Sample("no-request", host)
	c.Root.Path = image.Root
	caps := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_MKNOD", "CAP_SETUID", "CAP_SETGID"}
	c.Process.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
	return c
}

// Sample loads a bundle of testdata/bundles. Its rootfs is for the caller to supply.
func (b *Bed) Sample(name string, host Host) *Container {
	b.Helper()
	c := &Container{Runtime: "runc", Bundle: b.Tree("bundle"), bed: b}
	c.ID = filepath.Base(c.Bundle.Root)
	Must(b, json.Unmarshal([]byte(Tree{b, Repository(b)}.Read("testdata/bundles/"+name+"/config.json")), &c.Spec))
	c.Linux.CgroupsPath = b.Cgroup + "/" + c.ID
	for _, hooks := range [][]specs.Hook{c.Hooks.Prestart, c.Hooks.CreateRuntime} { //nolint:staticcheck // engines still use prestart
		for i := range hooks {
			hooks[i].Path = b.Hook
			if host.Root != "" {
				hooks[i].Args = append(hooks[i].Args, "--host-root", host.Root, "--log", c.Bundle.Path("log"))
			}
		}
	}
	return c
}

// Prestart gives the prestart hooks, for reading or changing.
func (c *Container) Prestart() *[]specs.Hook {
	return &c.Hooks.Prestart //nolint:staticcheck // engines still use prestart
}

// Ask sets the annotation that requests GPUs.
func (c *Container) Ask(devices string) *Container { return c.Annotate("gpu-hook.devices", devices) }

// Annotate sets an annotation.
func (c *Container) Annotate(key, value string) *Container {
	if c.Annotations == nil {
		c.Annotations = map[string]string{}
	}
	c.Annotations[key] = value
	return c
}

// Setenv appends variables, as NAME=VALUE.
func (c *Container) Setenv(variables ...string) *Container {
	c.Process.Env = append(c.Process.Env, variables...)
	return c
}

// Volume binds a path of the bed into the container.
func (c *Container) Volume(source, destination string, options ...string) *Container {
	c.Mounts = append(c.Mounts, specs.Mount{Source: source, Destination: destination, Type: "bind", Options: append(options, "rbind")})
	return c
}

// WithoutHook removes every hook.
func (c *Container) WithoutHook() *Container {
	c.Hooks = &specs.Hooks{}
	return c
}

// UseCDI applies the specs of a folder as an engine would, with the CDI project's library.
func (c *Container) UseCDI(folder Tree, devices ...string) *Container {
	c.bed.Helper()
	cache, err := cdi.NewCache(cdi.WithSpecDirs(folder.Root), cdi.WithAutoRefresh(false))
	Must(c.bed, err)
	Must(c.bed, cache.Refresh())
	_, err = cache.InjectDevices(&c.WithoutHook().Spec, devices...)
	Must(c.bed, err)
	return c
}

// Save writes config.json.
func (c *Container) Save() {
	c.bed.Helper()
	config, err := json.Marshal(c.Spec)
	Must(c.bed, err)
	c.Bundle.Write("config.json", string(config)+strings.Repeat(" ", c.padding))
}

// Command saves the bundle, and prepares to run it with these arguments or its own.
func (c *Container) Command(args ...string) *exec.Cmd {
	c.bed.Helper()
	if len(args) > 0 {
		c.Process.Args = args
	}
	c.Save()
	return Command(Find(c.bed, c.Runtime), "--root", c.Bundle.Path("state"), "run", "--bundle", c.Bundle.Root, c.ID)
}

// Run runs the container to its end.
func (c *Container) Run(args ...string) Result {
	c.bed.Helper()
	return Finish(c.Command(args...))
}

// Sh returns the output of a script that has to succeed.
func (c *Container) Sh(script string) string {
	c.bed.Helper()
	result := c.Run("sh", "-ec", script)
	result.Stderr += c.Log()
	return result.OK(c.bed)
}

// Log is what the hook has logged.
func (c *Container) Log() string {
	log, _ := os.ReadFile(c.Bundle.Path("log")) // there is none before the first start
	return string(log)
}
