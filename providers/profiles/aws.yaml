version: 1
description: AWS services, signed again outside the box
# Not **.amazonaws.com: anyone can run a server under execute-api or elb.
hosts: [
  "*.amazonaws.com", "*.*.amazonaws.com", "*.*.api.aws", "*.s3.*.amazonaws.com",
  "s3.dualstack.*.amazonaws.com", "*.s3.dualstack.*.amazonaws.com",
  # Services with a further label.
  "*.airflow.*.amazonaws.com", "*.connect.*.amazonaws.com", "*.control-kinesis.*.amazonaws.com",
  "*.data-kinesis.*.amazonaws.com", "*.dataexchange.*.amazonaws.com", "*.ddb.*.amazonaws.com",
  "*.deadline.*.amazonaws.com", "*.detective.*.amazonaws.com", "*.dynamodb.*.amazonaws.com",
  "*.ecr-public.*.amazonaws.com", "*.eventsv2.*.amazonaws.com", "*.healthlake.*.amazonaws.com",
  "*.iotdeviceadvisor.*.amazonaws.com", "*.iotsitewise.*.amazonaws.com", "*.iottwinmaker.*.amazonaws.com",
  "*.iotwireless.*.amazonaws.com", "*.lex.*.amazonaws.com", "*.marketplace.*.amazonaws.com",
  "*.mediatailor.*.amazonaws.com", "*.payment-cryptography.*.amazonaws.com", "*.pinpoint.*.amazonaws.com",
  "*.pricing.*.amazonaws.com", "*.qapps.*.amazonaws.com", "*.rum.*.amazonaws.com",
  "*.sagemaker.*.amazonaws.com", "*.search-ddb.*.amazonaws.com", "*.sso.*.amazonaws.com",
  "*.thinclient.*.amazonaws.com", "*.timestream.*.amazonaws.com", "*.wickr.*.amazonaws.com",
  "**.geo.*.amazonaws.com", "api.ecr.*.amazonaws.com", "data-ats.iot.*.amazonaws.com",
  "data.iot.*.amazonaws.com", "data.jobs.iot.*.amazonaws.com", "api.tunneling.iot.*.amazonaws.com",
  "*.airflow-fips.*.amazonaws.com", "*.connect-fips.*.amazonaws.com",
  "*.control-kinesis-fips.*.amazonaws.com", "*.data-kinesis-fips.*.amazonaws.com",
  "*.dataexchange-fips.*.amazonaws.com", "*.deadline-fips.*.amazonaws.com",
  "*.detective-fips.*.amazonaws.com", "*.dynamodb-fips.*.amazonaws.com", "*.ecr-public-fips.*.amazonaws.com",
  "*.eventsv2-fips.*.amazonaws.com", "*.healthlake-fips.*.amazonaws.com",
  "*.iotdeviceadvisor-fips.*.amazonaws.com", "*.iotsitewise-fips.*.amazonaws.com",
  "*.iottwinmaker-fips.*.amazonaws.com", "*.iotwireless-fips.*.amazonaws.com", "*.lex-fips.*.amazonaws.com",
  "*.marketplace-fips.*.amazonaws.com", "*.mediatailor-fips.*.amazonaws.com",
  "*.payment-cryptography-fips.*.amazonaws.com", "*.pinpoint-fips.*.amazonaws.com",
  "*.pricing-fips.*.amazonaws.com", "*.qapps-fips.*.amazonaws.com", "*.rum-fips.*.amazonaws.com",
  "*.sagemaker-fips.*.amazonaws.com", "*.sso-fips.*.amazonaws.com", "*.thinclient-fips.*.amazonaws.com",
  "*.timestream-fips.*.amazonaws.com", "*.wickr-fips.*.amazonaws.com", "**.geo-fips.*.amazonaws.com",
  "api.ecr-fips.*.amazonaws.com", "data-ats.iot-fips.*.amazonaws.com", "data.iot-fips.*.amazonaws.com",
  "data.jobs.iot-fips.*.amazonaws.com", "api.tunneling.iot-fips.*.amazonaws.com",
  "fips.batch.*.amazonaws.com", "fips.eks.*.amazonaws.com", "fips.transcribe.*.amazonaws.com",
  "*.s3-control.*.amazonaws.com", "*.s3-accesspoint.*.amazonaws.com",
  "*.airflow.*.api.aws", "*.connect.*.api.aws", "*.control-kinesis.*.api.aws", "*.data-kinesis.*.api.aws",
  "*.dataexchange.*.api.aws", "*.ddb.*.api.aws", "*.deadline.*.api.aws", "*.detective.*.api.aws",
  "*.dynamodb.*.api.aws", "*.ecr-public.*.api.aws", "*.eventsv2.*.api.aws", "*.healthlake.*.api.aws",
  "*.iotdeviceadvisor.*.api.aws", "*.iotsitewise.*.api.aws", "*.iottwinmaker.*.api.aws",
  "*.iotwireless.*.api.aws", "*.lex.*.api.aws", "*.marketplace.*.api.aws", "*.mediatailor.*.api.aws",
  "*.payment-cryptography.*.api.aws", "*.pinpoint.*.api.aws", "*.pricing.*.api.aws", "*.qapps.*.api.aws",
  "*.rum.*.api.aws", "*.sagemaker.*.api.aws", "*.search-ddb.*.api.aws", "*.sso.*.api.aws",
  "*.thinclient.*.api.aws", "*.timestream.*.api.aws", "*.wickr.*.api.aws", "**.geo.*.api.aws",
  "api.ecr.*.api.aws", "data-ats.iot.*.api.aws", "data.iot.*.api.aws", "data.jobs.iot.*.api.aws",
  "api.tunneling.iot.*.api.aws", "api.iot-tunneling.*.api.aws", "api.iotmanagedintegrations.*.api.aws",
  "api.sustainability.*.api.aws", "*.aidevops.*.api.aws", "*.health-agent.*.api.aws",
  # The European Sovereign Cloud.
  "*.amazonaws.eu", "*.*.api.amazonwebservices.eu",
  "*.*.amazonaws.eu", "*.s3.*.amazonaws.eu", "s3.dualstack.*.amazonaws.eu", "*.s3.dualstack.*.amazonaws.eu",
  "api.ecr.*.amazonaws.eu", "*.sagemaker.*.amazonaws.eu", "*.sso.*.amazonaws.eu", "*.dynamodb.*.amazonaws.eu",
  "*.ddb.*.amazonaws.eu", "*.pricing.*.amazonaws.eu", "*.control-kinesis.*.amazonaws.eu",
  "*.data-kinesis.*.amazonaws.eu", "*.s3-control.*.amazonaws.eu",
  ]
attach: {sigv4: {}}
env:
  AWS_ACCESS_KEY_ID: "{placeholder}"
  AWS_SECRET_ACCESS_KEY: "keyweir-{placeholder}"
placeholder: "KEYWEIR{upper:17}"
# A service is named as in its signatures, and is `*` where the operation needs none or its name is unique.
capture:
  - request:
      - "*:AssumeR*"
      - "*:GetSessionToken"
      - "*:GetFederationToken"
      - "*:GetDelegatedAccessToken"
      - s3express:GET /**?session
      - s3:GET /v20180820/accessgrantsinstance/dataaccess
      - lakeformation:POST /GetTemporary*Credentials
    fields: [SecretAccessKey, SessionToken]
    lifetime: 36h
  - request: ecr:GetAuthorizationToken
    fields: [authorizationToken]
    encoding: basic
    hosts: ["*.dkr.ecr.*.amazonaws.com", "*.dkr.ecr-fips.*.amazonaws.com", "*.dkr-ecr.*.on.aws"]
    host_fields: [proxyEndpoint]
  - request: codeartifact:POST /v1/authorization-token
    fields: [authorizationToken]
    hosts: ["*.d.codeartifact.*.amazonaws.com", "*.d.codeartifact.*.amazonaws.eu", "*.codeartifact.*.on.aws"]
blank:
  - {request: "amplify:ANY /**", fields: [basicAuthCredentials]}
  - {request: "chime:ANY /**", fields: [JoinToken, SecurityToken]}
  - {request: "cloudhsm:ANY /**", fields: [PreCoPassword]}
  - {request: "cognito-idp:ANY /**", fields: [ClientSecret]}
  - {request: "datazone:ANY /**", fields: [accessToken, refreshToken, jwtToken, password, secretAccessKey, sessionToken]}
  - {request: "ds:ANY /**", fields: [SharedSecret]}
  - {request: "ivs:ANY /**", fields: [streamKey, passphrase, token]}
  - {request: "mediapackage:ANY /**", fields: [password]}
  - {request: "securityagent:ANY /**", fields: [secret]}
  - {request: "thinclient:ANY /**", fields: [activationCode]}
  - {request: "eks:ANY /**", fields: [activationCode]}
issuing: [
  "*:*InitiateAuth", "*:*RespondToAuthChallenge", "*:AssociateSoftwareToken", "*:GetCredentialsForIdentity",
  "*:GetOpenIdToken*", "*:GetTokensFromRefreshToken", "acm:ExportCertificate",
  "appstream:Create*StreamingURL", "athena:CreatePresignedNotebookUrl", "athena:GetSessionEndpoint",
  "cloudwatch:GetSpaceCredentials*", "codepipeline:Get*JobDetails", "codepipeline:PollForJobs",
  "cognito-idp:*UserPoolClientSecret*", "cognito-idp:GetClientToken", "devicefarm:CreateTestGridUrl",
  "ec2:CreateKeyPair", "ec2:CreateVpnConnection", "ec2:DescribeVpnConnections", "ec2:GetPasswordData",
  "ec2:GetVpnConnectionDeviceSampleConfiguration", "ec2:ModifyVpn*", "ecr-public:GetAuthorizationToken",
  "ecs:ExecuteCommand", "elasticmapreduce:Get*PresignedURL",
  "elasticmapreduce:GetClusterSessionCredentials", "elasticmapreduce:GetSessionEndpoint",
  "gamelift:CreateBuild", "gamelift:Get*Access", "gamelift:GetComputeAuthToken",
  "gamelift:RequestUploadCredentials", "glue:GetDashboardUrl", "glue:GetSessionEndpoint",
  "*:CreateAccessKey", "iam:CreateServiceSpecificCredential", "iam:CreateVirtualMFADevice",
  "iam:ResetServiceSpecificCredential", "iotsecuredtunneling:OpenTunnel",
  "iotsecuredtunneling:RotateTunnelAccessToken", "kinesisanalytics:CreateApplicationPresignedUrl",
  "license-manager:CreateToken", "license-manager:GetAccessToken", "lightsail:CreateBucketAccessKey",
  "lightsail:CreateContainerServiceRegistryLogin", "lightsail:CreateKeyPair",
  "lightsail:DownloadDefaultKeyPair", "lightsail:GetInstanceAccessDetails",
  "lightsail:GetRelationalDatabaseMasterUserPassword", "pcs:RegisterComputeNodeGroupInstance",
  "redshift*:GetIdentityCenterAuthToken", "redshift-serverless:GetCredentials",
  "redshift:GetClusterCredentials*", "route53domains:RetrieveDomainAuthCode",
  "route53domains:TransferDomainToAnotherAwsAccount", "sagemaker:CreatePartnerAppPresignedUrl",
  "sagemaker:CreatePresigned*Url", "ssm:CreateActivation", "ssm:GetAccessToken", "ssm:ResumeSession",
  "ssm:StartSession", "storagegateway:DescribeChapCredentials", "sts:GetServiceBearerToken",
  "sts:GetWebIdentityToken",
  "aidevops:POST /v1/agentspaces/*/associations",
  "airflow:POST /*token/*",
  "amplifybackend:ANY /backend/*/challenge/**",
  "amplifybackend:POST /backend/*/auth/*/details",
  "amplifyuibuilder:POST /tokens/**",
  "apigateway:GET /apikeys/**?includeValue",
  "apigateway:GET /apikeys/**?includeValues",
  "apigateway:GET /usageplans/*/keys/**",
  "apigateway:POST|PATCH /apikeys/**",
  "apigateway:POST /usageplans/*/keys",
  "appsync:GET|POST /v1/apis/*/apikeys/**",
  "aws-marketplace:POST /getBuyerDashboard",
  "awsssoportal:GET /federation/credentials",
  "bedrock-agentcore:POST /identities/**/*token*",
  "bedrock-agentcore:POST /identities/api-key",
  "codecatalyst:PUT /v1/accessTokens",
  "codecatalyst:PUT /v1/spaces/*/projects/*/devEnvironments/*/session",
  "connect:GET /user/federate/*",
  "connect:POST /auth/code/*",
  "datazone:GET /v2/domains/*/connections/*?withSecret",
  "datazone:GET /v2/domains/*/environments/*/credentials",
  "deadline:GET /**/*-roles",
  "eks-auth:POST /clusters/*/assume-role-for-pod-identity",
  "eks:POST /cluster-registrations",
  "emr-containers:POST /virtualclusters/*/endpoints/*/credentials",
  "emr-serverless:GET /applications/*/jobruns/*/dashboard",
  "emr-serverless:GET /applications/*/sessions/*/endpoint",
  "finspace-api:GET /credentials/programmatic",
  "finspace-api:POST /datasets/*/dataviewsv2/*/external-access-details",
  "finspace-api:POST /user/*/password",
  "finspace:GET /kx/environments/*/connectionString",
  "gameliftstreams:POST /streamgroups/*/streamsessions/*/access",
  "geo:GET|POST /metadata/v0/keys/**",
  "grafana:POST /workspaces/*/apikeys",
  "grafana:POST /workspaces/*/serviceaccounts/*/tokens",
  "iot:POST /keys-and-certificate",
  "iot:POST /provisioning-templates/*/provisioning-claim",
  "iotmanagedintegrations:POST /provisioning-profiles",
  "ivs:POST /*GetStreamKey",
  "ivs:POST /Create*Token",
  "ivs:POST /CreateChannel",
  "ivs:POST /CreateStreamKey",
  "ivschat:POST /CreateChatToken",
  "kinesisvideo:POST /v1/get-ice-server-config",
  "lakeformation:POST /AssumeDecoratedRoleWithSAML",
  "m2:GET /signed-bi-url",
  "managedblockchain:GET|POST /accessors/**",
  "pca-connector-scep:GET /challengePasswords/*",
  "pca-connector-scep:POST /challenges",
  "quicksight:ANY /accounts/**/*embed-url/**",
  "signin:POST /v1/token",
  "sso-oauth:POST /client/register",
  "sso-oauth:POST /token",
  "wickr:ANY /networks/*/oidc/**",
  ]
