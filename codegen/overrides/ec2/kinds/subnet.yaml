kind: Subnet
plural: subnets
description: A range of a VPC's addresses in one availability zone.
id: subnetID
arn: SubnetArn
tagType: subnet

create: {call: CreateSubnet, id: Subnet.SubnetId}
read: {call: DescribeSubnets, items: "Subnets[]", key: SubnetId, filter: subnet-id}
delete: {call: DeleteSubnet, with: {SubnetId: $id}}
notFound: [InvalidSubnetID.NotFound, InvalidSubnetId.NotFound]
states: {at: State, ready: [available], failed: [failed, failed-insufficient-capacity]}

lookups:
  associations:
    list: {call: DescribeRouteTables, items: "RouteTables[].Associations[]", key: SubnetId, filter: association.subnet-id}

references:
  vpcID: VPC
  routeTables: RouteTable

# A subnet with only IPv6 has defaults of its own, which AWS does not let go.
fields:
  - {name: cidrBlock, normalize: cidr}
  - name: assignIPv6AddressOnCreation
    default: false
    unless: ipv6Native
    modify: {call: ModifySubnetAttribute, with: {SubnetId: $id, AssignIpv6AddressOnCreation.Value: $value}}
  - name: enableDNS64
    default: false
    unless: ipv6Native
    modify: {call: ModifySubnetAttribute, with: {SubnetId: $id, EnableDns64.Value: $value}}
  - name: enableResourceNameDNSARecord
    default: false
    read: PrivateDnsNameOptionsOnLaunch.EnableResourceNameDnsARecord
    modify: {call: ModifySubnetAttribute, with: {SubnetId: $id, EnableResourceNameDnsARecordOnLaunch.Value: $value}}
  - name: enableResourceNameDNSAAAARecord
    default: false
    unless: ipv6Native
    read: PrivateDnsNameOptionsOnLaunch.EnableResourceNameDnsAAAARecord
    modify: {call: ModifySubnetAttribute, with: {SubnetId: $id, EnableResourceNameDnsAAAARecordOnLaunch.Value: $value}}
  - name: hostnameType
    default: ip-name
    unless: ipv6Native
    read: PrivateDnsNameOptionsOnLaunch.HostnameType
    modify: {call: ModifySubnetAttribute, with: {SubnetId: $id, PrivateDnsHostnameTypeOnLaunch: $value}}
  - name: mapPublicIPOnLaunch
    default: false
    modify: {call: ModifySubnetAttribute, with: {SubnetId: $id, MapPublicIpOnLaunch.Value: $value}}
  - name: customerOwnedIPv4Pool
    modify:
      call: ModifySubnetAttribute
      with: {SubnetId: $id, CustomerOwnedIpv4Pool: $value, MapCustomerOwnedIpOnLaunch.Value: true}
  - name: routeTables
    description: At most one route table. With none, the VPC's main table applies.
    unset: empty
    read: associations[]
    set:
      value: RouteTableId
      key: []
      changeable: [""]
      ignore: {AssociationState.State: [disassociating, disassociated, failed]}
      add: {call: AssociateRouteTable, with: {SubnetId: $id, RouteTableId: $item}}
      change: {call: ReplaceRouteTableAssociation, with: {AssociationId: $found.RouteTableAssociationId, RouteTableId: $item}}
      remove: {call: DisassociateRouteTable, with: {AssociationId: $found.RouteTableAssociationId}}

columns:
  - {name: State, field: state}
  - {name: CIDR, field: cidrBlock}
  - {name: Zone, field: availabilityZone}
