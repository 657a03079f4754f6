package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// addDRM gives a sysfs device its DRM nodes, owned by a group as udev leaves them.
func (h Host) addDRM(device string, card uint32) {
	for name, minor := range map[string]uint32{fmt.Sprint("card", card): card, fmt.Sprint("renderD", 128+card): 128 + card} {
		h.Link(device+"/drm/"+name+"/device", "../../../"+filepath.Base(device))
		h.Link("/sys/class/drm/"+name, "../../.."+device+"/drm/"+name)
		h.groupNode("/dev/dri/"+name, 226, minor)
	}
}

// RenderGroup is the host's, and no container's.
const RenderGroup = 109

func (h Host) groupNode(path string, major, minor uint32) {
	h.Node(path, major, minor)
	Must(h, errors.Join(os.Chown(h.Path(path), 0, RenderGroup), os.Chmod(h.Path(path), 0o660)))
}

// AddDRM gives the PCI device at this place a driver and the nodes card<N> and renderD<128+N>.
func (h Host) AddDRM(place int, card uint32, vendorID, module string) {
	device := "/sys/bus/pci/devices/" + PCI(place)
	h.Write(device+"/vendor", vendorID+"\n")
	h.Link(device+"/driver", "../../drivers/"+module)
	h.addDRM(device, card)
}

// AMDID is the unique_id of the simulated AMD card at a place.
func AMDID(place int) uint64 { return 0x5ab32c7e97ef5200 + uint64(place) }

// AddAMD adds a card as KFD shows it, with a partition for each of the DRM card numbers.
func (h Host) AddAMD(place int, cards ...uint32) {
	const nodes = "/sys/class/kfd/kfd/topology/nodes/"
	h.Write(nodes+"0/properties", "cpu_cores_count 64\nsimd_count 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\n")
	h.groupNode("/dev/kfd", KFDMajor, 0)
	for partition, card := range cards {
		h.Write(fmt.Sprint(nodes, card+1, "/properties"), fmt.Sprintf(
			"cpu_cores_count 0\nsimd_count 304\ngfx_target_version 90402\nvendor_id 4098\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id %d\n",
			(0x1a+place)<<8|partition, 128+card, AMDID(place)))
		if partition == 0 {
			h.AddDRM(place, card, "0x1002", "amdgpu")
		} else {
			h.addDRM(fmt.Sprint("/sys/devices/platform/amdgpu_xcp_", card), card)
		}
	}
}

// AddSlice adds a MIG device to the GPU with this minor. It returns the minors of
// its two capability nodes, which follow the driver's own table.
func (h Host) AddSlice(minor, gpuInstance, computeInstance uint32) (giMinor, ciMinor uint32) {
	giMinor = 3 + 135*minor + 9*gpuInstance
	ciMinor = giMinor + 1 + computeInstance
	gi := fmt.Sprintf("/proc/driver/nvidia/capabilities/gpu%d/mig/gi%d", minor, gpuInstance)
	for page, number := range map[string]uint32{gi: giMinor, fmt.Sprint(gi, "/ci", computeInstance): ciMinor} {
		h.Write(page+"/access", fmt.Sprintf("DeviceFileMinor: %d\nDeviceFileMode: 292\nDeviceFileModify: 1\n", number))
		h.Node(fmt.Sprint("/dev/nvidia-caps/nvidia-cap", number), CapsMajor, number)
	}
	return giMinor, ciMinor
}

// AddPackages copies in what scripts/deps has unpacked.
func (b *Bed) AddPackages(tree Tree, name string) {
	Run("cp", "-a", b.Unpacked(name).Root+"/.", tree.Root).OK(b)
}
