kind: SecurityGroup
plural: securitygroups
description: The firewall rules of the network interfaces that use it.
id: id
arn: SecurityGroupArn
tagType: security-group

create: {call: CreateSecurityGroup, id: GroupId}
read: {call: DescribeSecurityGroups, items: "SecurityGroups[]", key: GroupId, filter: group-id}
delete: {call: DeleteSecurityGroup, with: {GroupId: $id}}
naturalKey: {name: group-name, vpcID: vpc-id}
notFound: [InvalidGroup.NotFound]

lookups:
  rules:
    list: {call: DescribeSecurityGroupRules, items: "SecurityGroupRules[]", key: GroupId, filter: group-id}

references:
  vpcID: VPC
  ingressRules[].userIDGroupPairs[].groupID: SecurityGroup
  ingressRules[].userIDGroupPairs[].vpcID: VPC
  egressRules[].userIDGroupPairs[].groupID: SecurityGroup
  egressRules[].userIDGroupPairs[].vpcID: VPC

fields:
  - {name: name, member: GroupName}
  - {name: vpcID, required: true}
  - name: egressRules
    description: What may leave. With none, nothing may, since the rule that AWS adds to a new group is revoked.
    unset: empty
    read: IpPermissionsEgress[]
    initially:
      IpPermissionsEgress[0].IpProtocol: "-1"
      IpPermissionsEgress[0].IpRanges[0].CidrIp: 0.0.0.0/0
    normalize: hooks::grants
    set:
      key: &grant
        - IpProtocol
        - FromPort
        - ToPort
        - IpRanges[].CidrIp
        - Ipv6Ranges[].CidrIpv6
        - PrefixListIds[].PrefixListId
        - UserIdGroupPairs[].GroupId
      changeable: &description
        - IpRanges[].Description
        - Ipv6Ranges[].Description
        - PrefixListIds[].Description
        - UserIdGroupPairs[].Description
      add: {call: AuthorizeSecurityGroupEgress, with: &rules {GroupId: $id, IpPermissions: $items}}
      change: {call: UpdateSecurityGroupRuleDescriptionsEgress, with: *rules}
      remove: {call: RevokeSecurityGroupEgress, with: *rules}
  - name: ingressRules
    description: What may enter. A pair that names no group means this group.
    unset: empty
    read: IpPermissions[]
    normalize: hooks::grants
    set:
      key: *grant
      changeable: *description
      add: {call: AuthorizeSecurityGroupIngress, with: *rules}
      change: {call: UpdateSecurityGroupRuleDescriptionsIngress, with: *rules}
      remove: {call: RevokeSecurityGroupIngress, with: *rules}

status:
  omit: [IpPermissions, IpPermissionsEgress]
  add: {rules: "rules[]"}
columns:
  - {name: Group, field: groupName}
