package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
)

// placesOf lists where programs look for a file. Vulkan's and EGL's loaders read
// both /usr/share and /etc, and would list a GPU twice if it were in both.
func placesOf(file discover.File) []string {
	if rest, ok := strings.CutPrefix(file.Name, "/usr/share/"); ok && file.Kind == discover.Manifest {
		return []string{file.Name, "/etc/" + rest}
	}
	return []string{file.Name}
}

func (b *builder) placeData() error {
	for _, file := range b.supply.Data {
		if file.Kind == discover.Manifest && !b.wantsManifest(file) || b.facts.Entry(file.Name).ID == file.ID && file.Kind == discover.Data {
			continue
		}
		// One folder, and names that say the rest, because each folder costs a system call.
		name := path.Join("share", strings.ReplaceAll(file.Name[1:], "/", "-"))
		if !b.offerAt(placesOf(file), name, file.Mode&unix.S_IFMT == unix.S_IFDIR) {
			err := fmt.Errorf("the container's %s cannot be given the host's; take it, or the volume above it, out of the container, or make that name in the volume", file.Name)
			if file.Required {
				return err
			}
			b.warn("%v", err)
			continue
		}
		if file.Kind == discover.Manifest {
			b.Files = append(b.Files, File{Path: path.Join(b.folder, name), Content: file.Content, Reason: b.reasonFor(file)})
			continue
		}
		flags := fileFlags
		if file.Writable {
			flags &^= unix.MS_RDONLY
			b.checkMPS(file)
		}
		b.bind(file, path.Join(b.folder, name), flags)
	}
	return nil
}

func (b *builder) wantsManifest(file discover.File) bool {
	return (file.For == "" || b.Library(file.For) != nil) && b.worthPlacing(file.Name)
}

// worthPlacing spares a read-only image a shadow over /etc or its library folder,
// for the sake of a loader that it does not have.
func (b *builder) worthPlacing(place string) bool {
	loader := map[string]string{"vendors": "libOpenCL.so.1", "gbm": "libgbm.so.1"}[path.Base(path.Dir(place))]
	if parent := b.facts.Parent(place); loader == "" || parent.Access == image.Writable || parent.Base == path.Dir(place) || len(b.facts.Caches) == 0 {
		return true
	}
	_, cached := b.facts.Caches[0].Lookup(loader, ldcache.FlagsFor(b.supply.Arch))
	return cached
}

// offerAt makes one of the places lead to a name in the driver folder. The
// image's own files there are covered, since they describe some other driver.
func (b *builder) offerAt(places []string, name string, isFolder bool) (offered bool) {
	target := path.Join(b.folder, name)
	for _, place := range places {
		switch entry := b.facts.Entry(place); {
		case image.InOwnFolder(entry.Link):
			offered = b.link(place, target, "is where programs expect it") || offered
		case entry.Kind == image.Regular && !isFolder || entry.Kind == image.Directory && isFolder:
			offered = b.coverEntry(place, name, "is where programs expect the host's") || offered
		}
	}
	// A folder that exists is cheaper to shadow than the one above it.
	slices.SortStableFunc(places, func(x, y string) int { return len(b.missingPart(x)) - len(b.missingPart(y)) })
	return offered || slices.ContainsFunc(places, func(place string) bool { return b.link(place, target, "is where programs expect it") })
}

func (b *builder) missingPart(place string) string {
	if parent := b.facts.Parent(place); parent.Access == image.ReadOnly {
		return strings.TrimPrefix(path.Dir(place), parent.Base)
	}
	return ""
}

func (b *builder) checkMPS(folder discover.File) {
	spec := b.supply.Spec
	if spec.MakesNamespace(specs.IPCNamespace) {
		b.warn("MPS clients share memory with their server, and the container has an IPC namespace of its own; run it with --ipc=host")
	}
	if folder.UID != 0 && folder.UID != spec.Process.User.UID && len(spec.Linux.UIDMappings) == 0 {
		b.warn("the MPS daemon is user %d's, and serves no other; run the container as that user", folder.UID)
	}
}
