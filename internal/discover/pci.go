package discover

import "github.com/gpu-hook/gpu-hook/internal/request"

const pciDevices = "/sys/bus/pci/devices/"

// VendorIDs are those on the PCI bus.
var VendorIDs = map[request.Vendor]uint64{request.NVIDIA: 0x10de, request.AMD: 0x1002, request.Intel: 0x8086}

// Cards lists the PCI addresses of a vendor's GPUs, with or without a driver.
func (h *Host) Cards(vendor request.Vendor) (addresses []string) {
	const displayClass = 0x03
	for _, address := range h.list(pciDevices) {
		if h.readNumber(pciDevices+address+"/vendor") == VendorIDs[vendor] && h.readNumber(pciDevices+address+"/class")>>16 == displayClass {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// HasNVSwitch reports whether the GPUs are joined by switches, which need the fabric manager.
func (h *Host) HasNVSwitch() bool { return len(h.list("/proc/driver/nvidia-nvswitch/devices")) > 0 }
