package testbed

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
)

// GrowCache adds entries to a tree's cache, for libraries that are not there.
func (t Tree) GrowCache(count int) {
	cache, err := ldcache.Decode([]byte(t.Read(ldcache.Path)))
	Must(t, err)
	added := make([]ldcache.Entry, count)
	for i := range added {
		name := fmt.Sprintf("lib%c%x-package.so.%d", 'a'+i%26, i*7919, i%9)
		added[i] = ldcache.Entry{Name: name, Path: "/opt/stack/lib/" + name, Flags: ldcache.FlagsFor(elfinfo.Native())}
	}
	t.Write(ldcache.Path, string(cache.With(added, func(ldcache.Entry) bool { return false }).Encode()))
}

// AddVolumes binds one folder in many places.
func (c *Container) AddVolumes(count int) {
	source := c.bed.Tree("volume").Root
	c.Mounts = append(c.Mounts, specs.Mount{Destination: "/mnt", Type: "tmpfs", Source: "tmpfs"})
	for i := range count {
		c.Volume(source, fmt.Sprint("/mnt/", i))
	}
}

// Excess is an input past one of the stated limits.
type Excess struct {
	Name string
	// Refusal is a part of the hook's message.
	Refusal string
	Apply   func(c *Container, image Tree)
}

// Excesses are shared by the test of the refusals and the benchmark of their cost.
var Excesses = []Excess{
	{"a spec of 20 MiB", "larger than 4 MiB", func(c *Container, _ Tree) { c.padding = 20 << 20 }},
	{"2,000 GPU names", "over 1024 GPUs", func(c *Container, _ Tree) { c.Ask(strings.Repeat("0,", 2000)) }},
	{"a cache of 9 MiB", "larger than 8192 KiB", func(_ *Container, image Tree) { image.Write(ldcache.Path, strings.Repeat("x", 9<<20)) }},
	{"a cache of 110,000 entries", "over 100000 entries", func(_ *Container, image Tree) { image.GrowCache(110_000) }},
	{"a cache whose strings overlap", "MiB of text", func(_ *Container, image Tree) {
		const entries, stringAt = 90_000, 48 + 24*90_000
		cache := append([]byte("glibc-ld.so.cache1.1"), make([]byte, stringAt-20)...)
		binary.NativeEndian.PutUint32(cache[20:], entries)
		for i := range entries {
			binary.NativeEndian.PutUint64(cache[48+24*i+4:], stringAt<<32|stringAt)
		}
		image.Write(ldcache.Path, string(cache)+strings.Repeat("x", 4000)+"\x00")
	}},
	{"2,000 search folders", "over 1024 folders", func(c *Container, _ Tree) { c.Setenv("LD_LIBRARY_PATH=" + strings.Repeat("/x:", 2000)) }},
	{"an ld.so.conf that includes itself", "look for a loop", func(_ *Container, image Tree) { image.Write("/etc/ld.so.conf", "include /etc/ld.so.conf\n") }},
	{"patterns over links that lead back", "over 50000 names", func(_ *Container, image Tree) {
		for i := range 300 {
			image.Link(fmt.Sprint("/maze/", i), ".")
		}
		image.Write("/etc/ld.so.conf", "include /maze/*/*/*/*/*.absent\n")
	}},
}
