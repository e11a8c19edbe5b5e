# What must exist in AWS before keelson is installed on an EKS cluster. docs/eks.md says how to use it.
# `keelson iam-policy --output cloudformation` prints this file with the policy for other kinds.
AWSTemplateFormatVersion: "2010-09-09"
Description: keelson's role, its nodes' role and access entry, and the interruption queue

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster, as in the chart's settings.clusterName
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,99}"
  Namespace:
    Type: String
    Description: The namespace of the Helm release
    Default: keelson
    AllowedPattern: "[0-9a-z][0-9a-z-]{0,62}"
  ServiceAccount:
    Type: String
    Description: The controller's ServiceAccount
    Default: keelson
    AllowedPattern: "[0-9a-z][0-9a-z.-]{0,252}"
  OidcProvider:
    Type: String
    Description: For IRSA, the cluster's OIDC issuer without https://. Leave it empty for Pod Identity
    Default: ""
    AllowedPattern: "([0-9A-Za-z.-]+(/[0-9A-Za-z._-]+)*)?"
  NodeRoleName:
    Type: String
    Description: Needed if KeelsonNodeRole-<cluster> is taken, or longer than 64 characters
    Default: ""
    AllowedPattern: "[0-9A-Za-z+=,.@_-]{0,64}"

Conditions:
  UsesPodIdentity: !Equals [!Ref OidcProvider, ""]
  NodeRoleIsUnnamed: !Equals [!Ref NodeRoleName, ""]

Resources:
  ControllerRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !Sub keelson in the cluster ${ClusterName}
      AssumeRolePolicyDocument: !If
        - UsesPodIdentity
        - !Sub |
          {
            "Version": "2012-10-17",
            "Statement": [{
              "Effect": "Allow",
              "Principal": {"Service": "pods.eks.amazonaws.com"},
              "Action": ["sts:AssumeRole", "sts:TagSession"],
              "Condition": {"StringEquals": {
                "aws:RequestTag/eks-cluster-arn": "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}",
                "aws:RequestTag/kubernetes-namespace": "${Namespace}",
                "aws:RequestTag/kubernetes-service-account": "${ServiceAccount}"
              }}
            }]
          }
        - !Sub |
          {
            "Version": "2012-10-17",
            "Statement": [{
              "Effect": "Allow",
              "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
              "Action": "sts:AssumeRoleWithWebIdentity",
              "Condition": {"StringEquals": {
                "${OidcProvider}:aud": "sts.amazonaws.com",
                "${OidcProvider}:sub": "system:serviceaccount:${Namespace}:${ServiceAccount}"
              }}
            }]
          }

  ControllerIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: !Ref ServiceAccount
      RoleArn: !GetAtt ControllerRole.Arn

  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !If [NodeRoleIsUnnamed, !Sub "KeelsonNodeRole-${ClusterName}", !Ref NodeRoleName]
      Description: !Sub The nodes that keelson launches for the cluster ${ClusterName}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy

  NodeAccess:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt NodeRole.Arn
      Type: EC2_LINUX

  # Give its name to the chart as settings.interruptionQueue.
  InterruptionQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # A spot warning is of no use after two minutes.
      MessageRetentionPeriod: 300
      SqsManagedSseEnabled: true

  # A message can end a node, so only these rules may send one.
  InterruptionQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref InterruptionQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt InterruptionQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt WarningRule.Arn, !GetAtt StateRule.Arn, !GetAtt HealthRule.Arn]
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt InterruptionQueue.Arn
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  WarningRule:
    Type: AWS::Events::Rule
    Properties:
      Description: EC2 is about to take an instance back
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Spot Instance Interruption Warning
      Targets: [{Id: queue, Arn: !GetAtt InterruptionQueue.Arn}]

  StateRule:
    Type: AWS::Events::Rule
    Properties:
      Description: An instance stops or ends
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [shutting-down, stopped, stopping, terminated]
      Targets: [{Id: queue, Arn: !GetAtt InterruptionQueue.Arn}]

  HealthRule:
    Type: AWS::Events::Rule
    Properties:
      Description: AWS has scheduled maintenance of an instance
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets: [{Id: queue, Arn: !GetAtt InterruptionQueue.Arn}]

  # BEGIN keelson iam-policy
  ControllerPolicy1:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref ControllerRole]
      PolicyDocument: !Sub |
        {
          "Version": "2012-10-17",
          "Statement": [
            {
              "Effect": "Allow",
              "Action": [
                "sqs:DeleteMessage",
                "sqs:GetQueueUrl",
                "sqs:ReceiveMessage"
              ],
              "Resource": [
                "${InterruptionQueue.Arn}"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "iam:PassRole"
              ],
              "Resource": [
                "${NodeRole.Arn}"
              ],
              "Condition": {
                "StringEquals": {
                  "iam:PassedToService": [
                    "ec2.${AWS::URLSuffix}",
                    "ec2.amazonaws.com"
                  ]
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "iam:ListInstanceProfiles",
                "pricing:GetProducts",
                "vpce:AllowMultiRegion"
              ],
              "Resource": [
                "*"
              ]
            },
            {
              "Effect": "Allow",
              "Action": [
                "autoscaling:DescribeTags",
                "ec2:AcceptVpcPeeringConnection",
                "ec2:AllocateAddress",
                "ec2:AssociateDhcpOptions",
                "ec2:AssociateRouteTable",
                "ec2:AssociateVpcCidrBlock",
                "ec2:AttachInternetGateway",
                "ec2:AuthorizeSecurityGroupEgress",
                "ec2:AuthorizeSecurityGroupIngress",
                "ec2:CancelCapacityReservation",
                "ec2:CancelSpotInstanceRequests",
                "ec2:CreateCapacityReservation",
                "ec2:CreateDhcpOptions",
                "ec2:CreateEgressOnlyInternetGateway",
                "ec2:CreateFlowLogs",
                "ec2:CreateInternetGateway",
                "ec2:CreateLaunchTemplate",
                "ec2:CreateLaunchTemplateVersion",
                "ec2:CreateManagedPrefixList",
                "ec2:CreateNatGateway",
                "ec2:CreateNetworkAcl",
                "ec2:CreateNetworkAclEntry",
                "ec2:CreatePlacementGroup",
                "ec2:CreateRoute",
                "ec2:CreateRouteTable",
                "ec2:CreateSecurityGroup",
                "ec2:CreateSubnet",
                "ec2:CreateTransitGateway",
                "ec2:CreateTransitGatewayVpcAttachment",
                "ec2:CreateVpc",
                "ec2:CreateVpcEndpoint",
                "ec2:CreateVpcEndpointServiceConfiguration",
                "ec2:CreateVpcPeeringConnection",
                "ec2:DeleteDhcpOptions",
                "ec2:DeleteEgressOnlyInternetGateway",
                "ec2:DeleteFlowLogs",
                "ec2:DeleteInternetGateway",
                "ec2:DeleteLaunchTemplate",
                "ec2:DeleteManagedPrefixList",
                "ec2:DeleteNatGateway",
                "ec2:DeleteNetworkAcl",
                "ec2:DeleteNetworkAclEntry",
                "ec2:DeletePlacementGroup",
                "ec2:DeleteRoute",
                "ec2:DeleteRouteTable",
                "ec2:DeleteSecurityGroup",
                "ec2:DeleteSubnet",
                "ec2:DeleteTransitGateway",
                "ec2:DeleteTransitGatewayVpcAttachment",
                "ec2:DeleteVpc",
                "ec2:DeleteVpcEndpointServiceConfigurations",
                "ec2:DeleteVpcEndpoints",
                "ec2:DeleteVpcPeeringConnection",
                "ec2:DescribeAddresses",
                "ec2:DescribeCapacityReservations",
                "ec2:DescribeDhcpOptions",
                "ec2:DescribeEgressOnlyInternetGateways",
                "ec2:DescribeFlowLogs",
                "ec2:DescribeImages",
                "ec2:DescribeInstanceAttribute",
                "ec2:DescribeInstanceStatus",
                "ec2:DescribeInstanceTypeOfferings",
                "ec2:DescribeInstanceTypes",
                "ec2:DescribeInstances",
                "ec2:DescribeInternetGateways",
                "ec2:DescribeLaunchTemplateVersions",
                "ec2:DescribeLaunchTemplates",
                "ec2:DescribeManagedPrefixLists",
                "ec2:DescribeNatGateways",
                "ec2:DescribeNetworkAcls",
                "ec2:DescribePlacementGroups",
                "ec2:DescribeRouteTables",
                "ec2:DescribeSecurityGroupRules",
                "ec2:DescribeSecurityGroups",
                "ec2:DescribeSpotPriceHistory",
                "ec2:DescribeSubnets",
                "ec2:DescribeTags",
                "ec2:DescribeTransitGatewayVpcAttachments",
                "ec2:DescribeTransitGateways",
                "ec2:DescribeVpcAttribute",
                "ec2:DescribeVpcEndpointServiceConfigurations",
                "ec2:DescribeVpcEndpointServicePermissions",
                "ec2:DescribeVpcEndpoints",
                "ec2:DescribeVpcPeeringConnections",
                "ec2:DescribeVpcs",
                "ec2:DetachInternetGateway",
                "ec2:DisassociateRouteTable",
                "ec2:DisassociateVpcCidrBlock",
                "ec2:GetManagedPrefixListEntries",
                "ec2:ModifyCapacityReservation",
                "ec2:ModifyInstanceAttribute",
                "ec2:ModifyInstanceMetadataOptions",
                "ec2:ModifyLaunchTemplate",
                "ec2:ModifyManagedPrefixList",
                "ec2:ModifySubnetAttribute",
                "ec2:ModifyTransitGateway",
                "ec2:ModifyTransitGatewayVpcAttachment",
                "ec2:ModifyVpcAttribute",
                "ec2:ModifyVpcEndpoint",
                "ec2:ModifyVpcEndpointServiceConfiguration",
                "ec2:ModifyVpcEndpointServicePermissions",
                "ec2:ModifyVpcPeeringConnectionOptions",
                "ec2:MonitorInstances",
                "ec2:ReleaseAddress",
                "ec2:ReplaceNetworkAclAssociation",
                "ec2:ReplaceNetworkAclEntry",
                "ec2:ReplaceRoute",
                "ec2:ReplaceRouteTableAssociation",
                "ec2:RevokeSecurityGroupEgress",
                "ec2:RevokeSecurityGroupIngress",
                "ec2:RunInstances",
                "ec2:TerminateInstances",
                "ec2:UnmonitorInstances",
                "ec2:UpdateSecurityGroupRuleDescriptionsEgress",
                "ec2:UpdateSecurityGroupRuleDescriptionsIngress",
                "ecs:ListClusters",
                "ecs:ListContainerInstances",
                "ecs:ListServices",
                "ecs:ListTaskDefinitions",
                "ecs:ListTasks",
                "logs:CreateLogDelivery",
                "logs:DeleteLogDelivery"
              ],
              "Resource": [
                "*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "ec2:CreateTags"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:fleet/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:launch-template/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:spot-instances-request/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned",
                  "aws:RequestedRegion": "${AWS::Region}",
                  "ec2:CreateAction": [
                    "CreateFleet",
                    "CreateLaunchTemplate",
                    "RunInstances"
                  ]
                },
                "StringLike": {
                  "aws:RequestTag/karpenter.sh/nodepool": "*"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "ec2:CreateFleet"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:fleet/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:launch-template/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:spot-instances-request/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned",
                  "aws:RequestedRegion": "${AWS::Region}"
                },
                "StringLike": {
                  "aws:RequestTag/karpenter.sh/nodepool": "*"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "ec2:CreateTags"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:spot-instances-request/*",
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}",
                  "ec2:CreateAction": "RunInstances"
                }
              }
            }
          ]
        }
  ControllerPolicy2:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref ControllerRole]
      PolicyDocument: !Sub |
        {
          "Version": "2012-10-17",
          "Statement": [
            {
              "Effect": "Allow",
              "Action": [
                "ec2:CreateTags"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*"
              ],
              "Condition": {
                "ForAllValues:StringEquals": {
                  "aws:TagKeys": [
                    "Name",
                    "karpenter.sh/nodeclaim"
                  ]
                },
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}",
                  "aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned"
                },
                "StringLike": {
                  "aws:ResourceTag/karpenter.sh/nodepool": "*"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "ec2:CreateFleet"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:launch-template/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}",
                  "aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned"
                },
                "StringLike": {
                  "aws:ResourceTag/karpenter.sh/nodepool": "*"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "ec2:CreateTags",
                "ec2:DeleteTags"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ec2:*:*:capacity-reservation/*",
                "arn:${AWS::Partition}:ec2:*:*:dhcp-options/*",
                "arn:${AWS::Partition}:ec2:*:*:egress-only-internet-gateway/*",
                "arn:${AWS::Partition}:ec2:*:*:elastic-ip/*",
                "arn:${AWS::Partition}:ec2:*:*:instance/*",
                "arn:${AWS::Partition}:ec2:*:*:internet-gateway/*",
                "arn:${AWS::Partition}:ec2:*:*:launch-template/*",
                "arn:${AWS::Partition}:ec2:*:*:natgateway/*",
                "arn:${AWS::Partition}:ec2:*:*:network-acl/*",
                "arn:${AWS::Partition}:ec2:*:*:placement-group/*",
                "arn:${AWS::Partition}:ec2:*:*:prefix-list/*",
                "arn:${AWS::Partition}:ec2:*:*:route-table/*",
                "arn:${AWS::Partition}:ec2:*:*:security-group/*",
                "arn:${AWS::Partition}:ec2:*:*:subnet/*",
                "arn:${AWS::Partition}:ec2:*:*:transit-gateway-attachment/*",
                "arn:${AWS::Partition}:ec2:*:*:transit-gateway/*",
                "arn:${AWS::Partition}:ec2:*:*:vpc-endpoint-service/*",
                "arn:${AWS::Partition}:ec2:*:*:vpc-endpoint/*",
                "arn:${AWS::Partition}:ec2:*:*:vpc-flow-log/*",
                "arn:${AWS::Partition}:ec2:*:*:vpc-peering-connection/*",
                "arn:${AWS::Partition}:ec2:*:*:vpc/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "ec2:CreateFleet"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ec2:*:*:capacity-reservation/*",
                "arn:${AWS::Partition}:ec2:*:*:image/*",
                "arn:${AWS::Partition}:ec2:*:*:placement-group/*",
                "arn:${AWS::Partition}:ec2:*:*:security-group/*",
                "arn:${AWS::Partition}:ec2:*:*:snapshot/*",
                "arn:${AWS::Partition}:ec2:*:*:subnet/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "eks:DescribeCluster"
              ],
              "Resource": [
                "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/${ClusterName}"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "iam:GetInstanceProfile"
              ],
              "Resource": [
                "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*"
              ]
            },
            {
              "Effect": "Allow",
              "Action": [
                "iam:CreateInstanceProfile"
              ],
              "Resource": [
                "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned"
                },
                "StringLike": {
                  "aws:RequestTag/karpenter.k8s.aws/ec2nodeclass": "*"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "iam:AddRoleToInstanceProfile",
                "iam:DeleteInstanceProfile",
                "iam:RemoveRoleFromInstanceProfile",
                "iam:TagInstanceProfile"
              ],
              "Resource": [
                "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned"
                },
                "StringLike": {
                  "aws:ResourceTag/karpenter.k8s.aws/ec2nodeclass": "*"
                }
              }
            },
            {
              "Effect": "Allow",
              "Action": [
                "iam:CreateServiceLinkedRole"
              ],
              "Resource": [
                "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/delivery.logs.amazonaws.com/*",
                "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*",
                "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/transitgateway.amazonaws.com/*"
              ]
            },
            {
              "Effect": "Allow",
              "Action": [
                "route53:AssociateVPCWithHostedZone"
              ],
              "Resource": [
                "arn:${AWS::Partition}:route53:::hostedzone/*"
              ]
            },
            {
              "Effect": "Allow",
              "Action": [
                "ssm:GetParameter",
                "ssm:GetParameters"
              ],
              "Resource": [
                "arn:${AWS::Partition}:ssm:*::parameter/aws/service/*"
              ],
              "Condition": {
                "StringEquals": {
                  "aws:RequestedRegion": "${AWS::Region}"
                }
              }
            }
          ]
        }
  # END keelson iam-policy

Outputs:
  ControllerRoleArn:
    Description: With IRSA, the value of the ServiceAccount's annotation eks.amazonaws.com/role-arn
    Value: !GetAtt ControllerRole.Arn
  NodeRoleName:
    Description: The value of an EC2NodeClass's spec.role
    Value: !Ref NodeRole
  InterruptionQueueName:
    Description: Where notices of interruptions arrive
    Value: !GetAtt InterruptionQueue.QueueName
