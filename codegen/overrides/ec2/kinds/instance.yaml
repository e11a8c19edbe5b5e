kind: Instance
plural: instances
description: A virtual machine. If it is terminated outside keelson, another is launched.
id: instanceID
tagType: instance

create: {call: RunInstances, id: "Instances[0].InstanceId", omit: [AdditionalInfo, Operator]}
read: {call: DescribeInstances, items: "Reservations[].Instances[]", key: InstanceId, filter: instance-id}
# A persistent spot request would launch another instance, which no object owns.
beforeDelete:
  - {call: CancelSpotInstanceRequests, with: {SpotInstanceRequestIds: [$observed.SpotInstanceRequestId]}}
delete: {call: TerminateInstances, with: {InstanceIds: [$id]}}
notFound: [InvalidInstanceID.NotFound]
states: {at: State.Name, ready: [running, stopped], leaving: [shutting-down], gone: [terminated], why: StateReason.Message}

lookups:
  stop: {one: {call: DescribeInstanceAttribute, with: {InstanceId: $id, Attribute: disableApiStop}}}
  termination: {one: {call: DescribeInstanceAttribute, with: {InstanceId: $id, Attribute: disableApiTermination}}}
  shutdown: {one: {call: DescribeInstanceAttribute, with: {InstanceId: $id, Attribute: instanceInitiatedShutdownBehavior}}}
  script: {one: {call: DescribeInstanceAttribute, with: {InstanceId: $id, Attribute: userData}}}

references:
  securityGroupIDs: SecurityGroup
  subnetID: Subnet
  launchTemplate.launchTemplateID: LaunchTemplate

fields:
  - {name: minCount, fixed: 1}
  - {name: maxCount, fixed: 1}
  # It may be an SSM parameter, which reads back as the image that it named.
  - {name: imageID, readsBack: false}
  - name: securityGroupIDs
    read: SecurityGroups[].GroupId
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, Groups: $value}}
  - name: sourceDestCheckEnabled
    read: SourceDestCheck
    initially: {SourceDestCheck: true}
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, SourceDestCheck.Value: $value}}
  - name: disableAPIStop
    read: stop.DisableApiStop.Value
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, DisableApiStop.Value: $value}}
  - name: disableAPITermination
    read: termination.DisableApiTermination.Value
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, DisableApiTermination.Value: $value}}
  - name: instanceInitiatedShutdownBehavior
    read: shutdown.InstanceInitiatedShutdownBehavior.Value
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, InstanceInitiatedShutdownBehavior.Value: $value}}
  - name: monitoring
    read: Monitoring.State
    switch:
      at: enabled
      onWhen: [enabled, pending]
      turnOn: [{call: MonitorInstances, with: {InstanceIds: [$id]}}]
      turnOff: [{call: UnmonitorInstances, with: {InstanceIds: [$id]}}]
  - name: metadataOptions
    modify:
      call: ModifyInstanceMetadataOptions
      with:
        InstanceId: $id
        HttpEndpoint: $value.httpEndpoint
        HttpProtocolIpv6: $value.httpProtocolIPv6
        HttpPutResponseHopLimit: $value.httpPutResponseHopLimit
        HttpTokens: $value.httpTokens
        InstanceMetadataTags: $value.instanceMetadataTags
  - name: instanceType
    description: &stopped AWS changes it only while the instance is stopped, and keelson never stops one.
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, InstanceType.Value: $value}}
  - name: ebsOptimized
    description: *stopped
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, EbsOptimized.Value: $value}}
  - name: kernelID
    description: *stopped
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, Kernel.Value: $value}}
  - name: ramDiskID
    description: *stopped
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, Ramdisk.Value: $value}}
  - name: userData
    description: Base64. AWS changes it only while the instance is stopped, and keelson never stops one.
    read: script.UserData.Value
    normalize: base64
    modify: {call: ModifyInstanceAttribute, with: {InstanceId: $id, UserData.Value: $value}}

status:
  # A node's interfaces change with its pods, and each change would be a write.
  omit: [ClientToken, NetworkInterfaces, SecondaryInterfaces]
columns:
  - {name: State, field: state.name}
  - {name: Type, field: instanceType}
  - {name: Zone, field: placement.availabilityZone}
