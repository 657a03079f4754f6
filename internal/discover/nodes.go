package discover

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// deviceRoots yields the trees whose /dev is searched. A driver container makes
// some nodes in its own and some in the host's, so each node is looked for in all.
func (h *Host) deviceRoots() iter.Seq[tree] {
	return func(yield func(tree) bool) {
		if root := h.Config.DeviceRoot.Path; root != "" && !yield(tree{h.path(root)}) {
			return
		}
		if !yield(h.tree) {
			return
		}
		for _, root := range h.driverRoots() {
			if !yield(root) {
				return
			}
		}
	}
}

// node describes a character device without opening it.
func (h *Host) node(path string) (node File, err error) {
	for root := range h.deviceRoots() {
		if node, err = root.stat(path); !absent(err) {
			break
		}
	}
	node.Kind, node.Name = Device, path
	if err == nil && node.Mode&unix.S_IFMT != unix.S_IFCHR {
		err = errors.New("it is not a character device")
	}
	return node, err
}

// usableNode finds a node that has to have these numbers, and asks whether the
// caller may open it. access(2) consults the device cgroup without opening the GPU.
func (h *Host) usableNode(path string, major, minor, access uint32, fix string) (File, Usability) {
	node, err := h.node(path)
	if err == nil && (node.Major != major || node.Minor != minor) {
		err = fmt.Errorf("it is device %d:%d, not %d:%d", node.Major, node.Minor, major, minor)
	}
	if node.Major, node.Minor = major, minor; err == nil {
		err = unix.Access(node.HostPath, access)
	}
	switch {
	case err == nil:
		return node, Usability{}
	case absent(err):
		return node, Usability{Unusable: path + " is missing; " + fix}
	case errors.Is(err, unix.EPERM):
		return node, Usability{Unusable: "the caller's device cgroup denies it; ask the scheduler for it", Withheld: true}
	case errors.Is(err, unix.EACCES):
		return node, Usability{Unusable: fmt.Sprintf("this user may not open %s; join its group, %d", path, node.GID)}
	}
	return node, Usability{Unusable: fmt.Sprintf("%s is wrong: %v; %s", path, err, fix)}
}

const readWrite = unix.R_OK | unix.W_OK

// Majors returns the character majors by their drivers' names, or nil for a
// host that is not running.
func (h *Host) Majors() map[string]uint32 {
	text, _ := h.readFile("/proc/devices")
	if text == nil {
		return nil
	}
	return parseMajors(string(text))
}

func parseMajors(text string) map[string]uint32 {
	majors := map[string]uint32{}
	characters, _, _ := strings.Cut(text, "Block devices:")
	for line := range strings.Lines(characters) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !strings.HasPrefix(name, "nvidia") && name != "kfd" {
			continue
		}
		if major, err := strconv.ParseUint(number, 10, 12); err == nil {
			majors[name] = uint32(major)
		}
	}
	return majors
}

func (s *search) nodes(e entry) (found []File) {
	names := []string{e.name}
	if strings.ContainsAny(e.name, "*?[") {
		names = nil
		for root := range s.host.deviceRoots() {
			names = append(names, root.glob(e.name)...)
		}
	}
	for _, name := range names {
		node, err := s.host.node(name)
		if err == nil && e.module != "" {
			err = s.checkMajor(node, e.module)
		}
		if s.accept(node, err) {
			found = append(found, node)
		}
	}
	return found
}

// checkMajor catches a node from before its module was loaded again. Its old
// number may be another device's by now.
func (s *search) checkMajor(node File, module string) error {
	if s.majors == nil {
		s.majors = s.host.Majors()
	}
	switch major, loaded := s.majors[module]; {
	case s.majors == nil || major == node.Major:
		return nil
	case !loaded:
		return fmt.Errorf("the %s module is not loaded", module)
	default:
		return fmt.Errorf("it has major %d, and %s now has %d", node.Major, module, major)
	}
}
