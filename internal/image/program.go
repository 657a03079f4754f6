package image

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Program is the ELF file that a command line ends up running.
type Program struct {
	// Path is the file's, with no links in it.
	Path string
	*elfinfo.File
}

// ErrNoProgram means that the command is not in the image.
var ErrNoProgram = errors.New("no such program")

// launchers run the command that follows their own options.
var launchers = []string{"env", "docker-init", "podman-init", "catatonit", "tini", "dumb-init"}

// FindProgram follows a command through the PATH, "#!" lines and init programs.
func (r *Root) FindProgram(args []string) (*Program, error) {
	const maxHops = 6
	for hop := 0; hop < maxHops && len(args) > 0; hop++ {
		if rest := args[1:]; slices.Contains(launchers, path.Base(args[0])) {
			if at := slices.IndexFunc(rest, func(arg string) bool { return !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") }); at >= 0 {
				args = rest[at:]
				continue
			}
		}
		program, interpreter, err := r.readProgram(args[0])
		if program != nil || err != nil {
			return program, err
		}
		args = interpreter
	}
	return nil, elfinfo.ErrNotELF
}

// readProgram returns an ELF program, or else a script's "#!" line.
func (r *Root) readProgram(name string) (program *Program, interpreter []string, err error) {
	h := r.lookPath(name)
	if h == nil {
		return nil, nil, ErrNoProgram
	}
	defer h.Close()
	file, err := h.reopen()
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	parsed, err := elfinfo.Read(file)
	if errors.Is(err, elfinfo.ErrNotELF) {
		var start [256]byte // as much as the kernel reads
		n, _ := file.ReadAt(start[:], 0)
		if line, ok := strings.CutPrefix(string(start[:n]), "#!"); ok {
			line, _, _ = strings.Cut(line, "\n")
			return nil, strings.Fields(line), nil
		}
	}
	if err != nil {
		return nil, nil, err
	}
	return &Program{Path: r.RealPath(h), File: parsed}, nil, nil
}

func (r *Root) lookPath(name string) *Handle {
	candidates := []string{r.absolute(name)}
	if !strings.Contains(name, "/") {
		candidates = candidates[:0]
		for folder := range strings.SplitSeq(r.searchPath(), ":") {
			candidates = append(candidates, r.absolute(cmp.Or(folder, "."))+"/"+name)
		}
	}
	for _, candidate := range candidates[:min(len(candidates), maxSearchFolders)] {
		if h, err := r.Open(candidate); err == nil {
			if h.Is(unix.S_IFREG) {
				return h
			}
			h.Close()
		}
	}
	return nil
}

func (r *Root) searchPath() string {
	return cmp.Or(r.spec.Getenv("PATH"), request.UsualPath)
}

// absolute leaves ".." alone, because after a link only the kernel can resolve it.
func (r *Root) absolute(containerPath string) string {
	if path.IsAbs(containerPath) {
		return containerPath
	}
	return path.Join("/", r.spec.Process.Cwd) + "/" + containerPath
}

// ReadELF calls use while the file is open, so that it can ask for details.
func (r *Root) ReadELF(containerPath string, use func(*Handle, *elfinfo.File) error) error {
	h, err := r.Open(containerPath)
	if err != nil {
		return err
	}
	defer h.Close()
	file, err := h.reopen()
	if err != nil {
		return err
	}
	defer file.Close()
	parsed, err := elfinfo.Read(file)
	if err != nil {
		return err
	}
	return use(h, parsed)
}
