package plan

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

// placeCache reports whether the loader will find the entries, and go on doing
// so after ldconfig has run.
func (b *builder) placeCache(entries []ldcache.Entry) bool {
	// Other containers may run on this root with other capabilities, so their
	// entries stay. Only those that name an earlier driver are of no use to anyone.
	updated := b.facts.Cache.With(entries, func(e ldcache.Entry) bool {
		named := version.OfLibrary(e.Name)
		return image.LeftByEarlierStart(e) && named != "" && named != b.Driver && b.facts.Entry(e.Path).Link == ""
	})
	b.keepEarlierFallbacks(updated, entries)

	file := File{Path: ldcache.Path, Content: updated.Encode(), Reason: "lets the loader find the driver"}
	current := bytes.Equal(file.Content, b.facts.CacheData)
	existing, etc := b.facts.Entry(ldcache.Path), b.facts.Parent(ldcache.Path)
	switch {
	case etc.Access == image.Writable && !existing.Mounted:
		// A real file, because ldconfig cannot replace a mount point.
		if !current {
			b.Files = append(b.Files, file)
			b.addFallbacks(entries)
		}
		return b.placeLoaderConf()
	case current:
	case b.cover(ldcache.Path, path.Base(ldcache.Path), "cannot be written, so an updated copy stands in"):
		file.Path = path.Join(b.folder, path.Base(ldcache.Path))
		b.Files = append(b.Files, file)
	case existing.Kind == image.Missing && canChange(etc):
		b.unlock(ldcache.Path)
		b.Files = append(b.Files, file)
	default:
		return false
	}
	return true
}

// addFallbacks keeps a saved image whole. The loader tries one cache entry for
// a name, so ours must lead somewhere even when the driver is not mounted.
func (b *builder) addFallbacks(entries []ldcache.Entry) {
	if b.folder != image.DriverFolder || b.facts.Entry(b.folder).Mounted || b.facts.Parent(b.folder).Access != image.Writable {
		return
	}
	for _, e := range entries {
		if displaced, ok := b.facts.Cache.Lookup(e.Name, e.Flags); ok && !image.InOwnFolder(displaced.Path) && path.IsAbs(displaced.Path) {
			b.Fallbacks = append(b.Fallbacks, Link{Path: e.Path, Target: displaced.Path, Reason: "keeps the image's own copy for runs without the driver"})
		}
	}
}

// keepEarlierFallbacks repeats on the tmpfs those that it would hide, and that
// this start does not replace.
func (b *builder) keepEarlierFallbacks(cache *ldcache.Cache, supplied []ldcache.Entry) {
	for _, e := range cache.Entries {
		if !image.LeftByEarlierStart(e) || !strings.HasPrefix(e.Path, b.folder+"/") || slices.Contains(supplied, e) {
			continue
		}
		taken := slices.ContainsFunc(b.Links, func(l Link) bool { return l.Path == e.Path }) ||
			slices.ContainsFunc(b.Mounts, func(m Mount) bool { return m.Destination == e.Path })
		if target := b.facts.Entry(e.Path).Link; path.IsAbs(target) && !taken {
			b.Links = append(b.Links, Link{Path: e.Path, Target: target, Reason: "the image's own copy, which was not asked of the host"})
		}
	}
}

// placeLoaderConf reports whether ldconfig will keep the driver in the cache.
func (b *builder) placeLoaderConf() bool {
	conf, entry := b.facts.LoaderConf, b.facts.Entry(image.LoaderConfEntry)
	noConf := b.facts.Entry(image.LoaderConfFile) == image.Entry{}
	if !conf.ReadsEntry && !noConf || b.facts.Parent(image.LoaderConfEntry).Access != image.Writable || entry.Mounted || entry.Kind == image.Directory {
		return false
	}
	const reason = "keeps the driver in the cache when ldconfig runs"
	if content := b.folder + "\n"; conf.Entry != content {
		b.Files = append(b.Files, File{Path: image.LoaderConfEntry, Content: []byte(content), Reason: reason})
	}
	if noConf {
		b.Files = append(b.Files, File{Path: image.LoaderConfFile, Content: []byte("include " + path.Dir(image.LoaderConfEntry) + "/*.conf\n"), Reason: reason})
	}
	return true
}
