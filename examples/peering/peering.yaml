# Two VPCs that reach each other. Their blocks must not overlap, and each needs a route to the other's.
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: VPCPeeringConnection
metadata: {name: example-apps-to-data}
spec:
  vpcRef: {from: {name: example-apps}}
  peerVPCRef: {from: {name: example-data}}
  # This works within one account and region. Otherwise, give peerOwnerID or peerRegion and accept it there.
  acceptRequest: true
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: VPC
metadata: {name: example-apps}
spec:
  cidrBlocks: [10.40.0.0/16]
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: RouteTable
metadata: {name: example-apps}
spec:
  vpcRef: {from: {name: example-apps}}
  routes:
    - destinationCIDRBlock: 10.41.0.0/16
      vpcPeeringConnectionRef: {from: {name: example-apps-to-data}}
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: Subnet
metadata: {name: example-apps}
spec:
  vpcRef: {from: {name: example-apps}}
  availabilityZone: us-east-1a
  cidrBlock: 10.40.0.0/20
  routeTableRefs:
    - {from: {name: example-apps}}
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: VPC
metadata: {name: example-data}
spec:
  cidrBlocks: [10.41.0.0/16]
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: RouteTable
metadata: {name: example-data}
spec:
  vpcRef: {from: {name: example-data}}
  routes:
    - destinationCIDRBlock: 10.40.0.0/16
      vpcPeeringConnectionRef: {from: {name: example-apps-to-data}}
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: Subnet
metadata: {name: example-data}
spec:
  vpcRef: {from: {name: example-data}}
  availabilityZone: us-east-1a
  cidrBlock: 10.41.0.0/20
  routeTableRefs:
    - {from: {name: example-data}}
