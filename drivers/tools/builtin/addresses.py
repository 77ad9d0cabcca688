"""Which addresses are on the public internet, as opposed to this machine, its network or its cloud."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
_INTERNAL = (
    ip_network("192.0.0.0/24"),  # Protocol assignments: older Pythons call most of them global.
    ip_network("168.63.129.16/32"),  # Azure's host agent, which has a public-looking address.
)


def is_public(address: str) -> bool:
    """An IPv6 address that carries an IPv4 address is judged by that."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        carried = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried is None:
            return ip.is_global and ip in _GLOBAL_UNICAST
        ip = carried
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _INTERNAL)
