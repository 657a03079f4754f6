package testbed

import (
	"cmp"
	"embed"
	"fmt"
	"os"
	"strconv"
	"sync"
)

//go:embed c
var sources embed.FS

// Binary describes a real ELF file to build from the sources in c/.
type Binary struct {
	// Source is a name in c/. It defaults to library.c.
	Source string
	// SONAME makes it a shared library.
	SONAME string
	// Identity is what the probe prints when it loads this file.
	Identity string
	// Needs are SONAMEs.
	Needs []string
	Flags []string
	// Compiler defaults to cc.
	Compiler string
}

var compiled sync.Map

// Compile returns the file's bytes, and builds each Binary only once.
func Compile(t T, b Binary) string {
	t.Helper()
	key := fmt.Sprintf("%q", b)
	if content, done := compiled.Load(key); done {
		return content.(string)
	}
	dir, err := os.MkdirTemp("", "gpu-hook-cc-")
	Must(t, err)
	defer os.RemoveAll(dir)
	work := Tree{t, dir}

	if b.Source == "" {
		b.Source = "library.c"
	}
	work.Write(b.Source, Source(t, b.Source))
	args := []string{"-o", "out", "-DIDENTITY=" + strconv.Quote(b.Identity), b.Source, "-Wl,--no-as-needed"}
	if b.SONAME != "" {
		args = append(args, "-shared", "-fPIC", "-Wl,-soname,"+b.SONAME)
	}
	for i, need := range b.Needs {
		// One library stands in for any: the linker records only its SONAME.
		name := "need" + strconv.Itoa(i) + ".so"
		work.Write(name, Compile(t, Binary{Source: "driver.c", SONAME: need, Compiler: b.Compiler}))
		args = append(args, name)
	}
	command := Command(Find(t, cmp.Or(b.Compiler, "cc")), append(args, b.Flags...)...)
	command.Dir = dir
	Finish(command).OK(t)
	content := work.Read("out")
	compiled.Store(key, content)
	return content
}

// Source returns a file of c/.
func Source(t T, name string) string {
	t.Helper()
	source, err := sources.ReadFile("c/" + name)
	Must(t, err)
	return string(source)
}
