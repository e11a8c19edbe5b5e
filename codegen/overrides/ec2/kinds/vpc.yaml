kind: VPC
plural: vpcs
description: A virtual network in one AWS region.
id: vpcID
tagType: vpc

create: {call: CreateVpc, id: Vpc.VpcId, with: {CidrBlock: "$spec.cidrBlocks[0]"}}
read: {call: DescribeVpcs, items: "Vpcs[]", key: VpcId, filter: vpc-id}
delete: {call: DeleteVpc, with: {VpcId: $id}}
notFound: [InvalidVpcID.NotFound]

states:
  at: State
  ready: [available]
  busy:
    CidrBlockAssociationSet[].CidrBlockState.State: [associating, disassociating]
    Ipv6CidrBlockAssociationSet[].Ipv6CidrBlockState.State: [associating]

lookups:
  dnsSupport: {one: {call: DescribeVpcAttribute, with: {VpcId: $id, Attribute: enableDnsSupport}}}
  dnsHostnames: {one: {call: DescribeVpcAttribute, with: {VpcId: $id, Attribute: enableDnsHostnames}}}
  usageMetrics: {one: {call: DescribeVpcAttribute, with: {VpcId: $id, Attribute: enableNetworkAddressUsageMetrics}}}
  defaultRules:
    list: {call: DescribeSecurityGroups, items: "SecurityGroups[]", key: VpcId, filter: vpc-id, where: {group-name: default}}
    refine: hooks::default_rules

fields:
  - name: cidrBlocks
    description: The IPv4 ranges. The first is the one that the VPC is created with, and it can never be removed.
    required: true
    read: CidrBlockAssociationSet[]
    normalize: cidr
    set:
      value: CidrBlock
      ignore: {CidrBlockState.State: [disassociating, disassociated, failing, failed]}
      permanent: CidrBlock
      add: {call: AssociateVpcCidrBlock, with: {VpcId: $id, CidrBlock: $item}}
      remove: {call: DisassociateVpcCidrBlock, with: {AssociationId: $found.AssociationId}}
  - name: enableDNSSupport
    default: true
    read: dnsSupport.EnableDnsSupport.Value
    modify: {call: ModifyVpcAttribute, with: {VpcId: $id, EnableDnsSupport.Value: $value}}
  - name: enableDNSHostnames
    default: false
    read: dnsHostnames.EnableDnsHostnames.Value
    modify: {call: ModifyVpcAttribute, with: {VpcId: $id, EnableDnsHostnames.Value: $value}}
  - name: enableNetworkAddressUsageMetrics
    read: usageMetrics.EnableNetworkAddressUsageMetrics.Value
    modify: {call: ModifyVpcAttribute, with: {VpcId: $id, EnableNetworkAddressUsageMetrics.Value: $value}}
  - name: disallowSecurityGroupDefaultRules
    description: Revokes the rules that AWS gives the VPC's default group. Setting it to false does not restore them.
    type: boolean
    read: defaultRules[]?
    initially:
      defaultRules[0].GroupId: (its default group)
      defaultRules[0].IpPermissions[0].IpProtocol: "-1"
      defaultRules[0].IpPermissions[0].UserIdGroupPairs[0].GroupId: (its default group)
      defaultRules[0].IpPermissionsEgress[0].IpProtocol: "-1"
      defaultRules[0].IpPermissionsEgress[0].IpRanges[0].CidrIp: 0.0.0.0/0
    switch:
      onWhen: ["false"]
      turnOn:
        - call: RevokeSecurityGroupIngress
          with: {GroupId: "$observed.defaultRules[0].GroupId", IpPermissions: "$observed.defaultRules[0].IpPermissions"}
        - call: RevokeSecurityGroupEgress
          with: {GroupId: "$observed.defaultRules[0].GroupId", IpPermissions: "$observed.defaultRules[0].IpPermissionsEgress"}

status:
  add: {securityGroupDefaultRulesExist: "defaultRules[]?"}
columns:
  - {name: State, field: state}
  - {name: CIDR, field: cidrBlock}
