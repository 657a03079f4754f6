package cgroup

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/plan"
)

// scope returns the systemd unit that the runtime made for the container, or "".
// crun puts the process one level below it.
func (c Container) scope(group string) string {
	suffix := "-" + c.ID + ".scope"
	if parts := strings.Split(c.CgroupsPath, ":"); len(parts) == 3 {
		suffix = parts[2] + ".scope"
	}
	for _, unit := range []string{path.Base(group), path.Base(path.Dir(group))} {
		if strings.HasSuffix(unit, suffix) && suffix != ".scope" {
			return unit
		}
	}
	return ""
}

// deviceAllow is one item of the unit property of that name.
type deviceAllow struct{ Path, Access string }

func numberedPath(d plan.Device) string { return fmt.Sprintf("/dev/char/%d:%d", d.Major, d.Minor) }

// tellSystemd adds devices to a unit. systemd writes its own rules again at each
// daemon-reload, and would shut a running container out of its GPU.
func tellSystemd(unit string, devices []plan.Device) error {
	// A runtime passes the spec's devices on, but runc before 1.1.7 only those with this link.
	devices = slices.DeleteFunc(slices.Clone(devices), func(d plan.Device) bool { return d.InSpec && unix.Access(numberedPath(d), unix.F_OK) == nil })
	if len(devices) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	// systemd's own socket saves the trip through the bus, and needs none to be running.
	conn, err := dbus.Dial("unix:path=/run/systemd/private", dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal("0")}); err != nil {
		return err
	}

	const service = "org.freedesktop.systemd1"
	object := conn.Object(service, dbus.ObjectPath("/org/freedesktop/systemd1/unit/"+systemd.PathBusEscape(unit)))
	var allowed, more []deviceAllow
	if err := object.StoreProperty(service+".Scope.DeviceAllow", &allowed); err != nil {
		return err
	}
	if len(allowed) == 0 {
		return nil // systemd filters nothing, and a first item would make it start
	}
	for _, d := range devices {
		if slices.ContainsFunc(allowed, func(a deviceAllow) bool { return a.Path == numberedPath(d) }) {
			continue
		}
		// Before version 240, systemd needs a path that exists.
		item := deviceAllow{Path: d.HostPath, Access: d.Access}
		if !strings.HasPrefix(item.Path, "/dev/") {
			item.Path = numberedPath(d)
		}
		more = append(more, item)
	}
	if len(more) == 0 {
		return nil
	}
	const untilReboot = true
	return object.Call(service+".Unit.SetProperties", 0, untilReboot, []systemd.Property{{Name: "DeviceAllow", Value: dbus.MakeVariant(more)}}).Err
}
