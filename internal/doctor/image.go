package doctor

import (
	"errors"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/loader"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Start is a container that is not going to be started.
type Start struct {
	Root *image.Root
	Spec *request.Spec
	// Library, if any, is opened as a program would with dlopen.
	Library string
	// Plan is nil if the hook would do nothing, or would give Refusal.
	Plan    *plan.Plan
	Refusal error
}

// CheckRequest reports what the hook would decide.
func (r *Report) CheckRequest(s Start) {
	r.section(strings.TrimSpace("Container " + s.Spec.Root.Path))
	switch p := s.Plan; {
	case s.Refusal != nil:
		r.addMessage(Fault, "the hook would refuse the start: "+s.Refusal.Error())
		if len(r.Sections[len(r.Sections)-1].Findings) == 0 {
			r.add(Note, "the hook would refuse the start, for the fault above")
		}
	case p == nil:
		r.add(Note, "no GPU is requested, so the hook would change nothing")
	default:
		r.add(OK, "it would get %s and %s, in %s", count(len(p.GPUs), "GPU", "GPUs"), count(len(p.Libraries), "library", "libraries"), p.Folder.Destination)
		if len(p.GPUs) > 0 && len(p.Request.Requirements) > 0 {
			r.add(OK, "its requirements are met, with CUDA %s", p.CUDA)
		}
		for _, loser := range p.Losers {
			r.add(Note, "the compat library %s is not used", loser.Path).Details = []string{loser.Reason}
		}
		for _, warning := range p.Warnings {
			r.addMessage(Note, warning)
		}
	}
}

// CheckProgram follows the loader. With no program in the spec it takes the
// shell, which stands for any program that opens the driver as it runs.
func (r *Report) CheckProgram(s Start) {
	args, title := s.Spec.Process.Args, "Any program"
	if len(args) > 0 {
		title = "Program " + args[0]
	} else if args = []string{"/bin/sh"}; s.Library != "" {
		title = "Library " + s.Library
	}
	r.section(title)
	v := newView(s.Root, s.Plan)
	program, err := s.Root.FindProgram(args)
	switch {
	case err != nil && len(s.Spec.Process.Args) == 0:
		r.add(Note, "the image has no /bin/sh to stand for its programs").Fix = "name one: gpu-hook doctor --rootfs DIR PROGRAM"
		return
	case errors.Is(err, image.ErrNoProgram):
		r.add(Fault, "it is not in the image, or its interpreter is not").Fix = "give its full path, or the image's PATH with --env"
		return
	case err != nil:
		r.add(Fault, "it cannot be run: %v", err).Fix = "name an ELF program, or a script with a #! line"
		return
	}
	system := loader.System{ReadObject: v.readObject, ReadFile: v.readFile, Getenv: s.Spec.Getenv, Cwd: s.Spec.Process.Cwd}
	c := programCheck{Report: r, Start: s, view: v, process: system.Start(program.Path)}
	c.run()
	for _, load := range c.process.Loads[1:] {
		resolution := Resolution{Name: load.Name, Path: load.Path, Via: load.Via}
		if load.Err != nil {
			resolution.Error = load.Err.Error()
		} else {
			resolution.File, resolution.OnHost = strings.CutPrefix(load.Object.Location, onHost)
		}
		r.Libraries = append(r.Libraries, resolution)
	}
}

func isDriverName(name string) bool {
	stem := elfinfo.Stem(name)
	return stem == "libcuda.so" || stem == "libnvcuvid.so" || strings.HasPrefix(stem, "libnvidia-")
}
